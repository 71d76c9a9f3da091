"""Where the dashboard draws each task of a graph."""

import itertools

import pytest

from mission.web import graph_layout


@pytest.mark.parametrize(("size", "width"), [(1, 1), (40, 5), (300, 1), (300, 100), (21, 21), (900, 300)])
def test_no_two_tasks_are_drawn_on_each_other(size, width):
    drawing = graph_layout.draw({f"t{n}": [f"t{n - n % width - 1}"] * (n >= width) for n in range(size)})
    scale, corners = drawing.scale, [place[:2] for place in drawing.places.values()]
    assert len(corners) == size and all(0 < x <= drawing.width - scale.width for x, _ in corners)
    for (x1, y1), (x2, y2) in itertools.combinations(corners, 2):
        assert abs(x1 - x2) >= scale.width or abs(y1 - y2) >= scale.height

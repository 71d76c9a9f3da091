"""Lays a task graph out from left to right, with each task one layer past the last of its needs."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

MOST_LABELLED = 80
MOST_EDGES = 4000
MARGIN = 12
SWEEPS = 2


class Scale(NamedTuple):
    width: int
    height: int
    space: int
    between_layers: int
    # A layer with more tasks goes on in another column.
    rows: int
    # A drawing that would be wider goes on below.
    band_width: float


BOXES = Scale(width=156, height=42, space=12, between_layers=56, rows=MOST_LABELLED, band_width=float("inf"))
CELLS = Scale(width=17, height=17, space=3, between_layers=52, rows=24, band_width=1400)


class Drawing(NamedTuple):
    scale: Scale
    width: int
    height: int
    corners: dict[str, tuple[int, int]]
    # Each is a need, the task that has it, and an SVG path.
    edges: list[tuple[str, str, str]]
    edges_left_out: int
    labelled: bool


def draw(needs: Mapping[str, list[str]]) -> Drawing:
    layers = _layers(needs)
    scale = BOXES if len(needs) <= MOST_LABELLED and max(map(len, layers), default=0) <= MOST_LABELLED // 4 else CELLS
    corners = _corners(layers, scale)
    pairs = [(need, name) for name, own in needs.items() for need in own]
    # Taken evenly, so that the shape of a dense graph still shows.
    drawn = pairs[:: len(pairs) // MOST_EDGES + 1]
    return Drawing(
        scale,
        max((x for x, _ in corners.values()), default=0) + scale.width + MARGIN,
        max((y for _, y in corners.values()), default=0) + scale.height + MARGIN,
        corners,
        [(need, name, _curve(corners[need], corners[name], scale)) for need, name in drawn],
        len(pairs) - len(drawn),
        labelled=scale is BOXES,
    )


def _layers(needs: Mapping[str, list[str]]) -> list[list[str]]:
    depth: dict[str, int] = {}
    for name in TopologicalSorter(needs).static_order():
        depth[name] = max((depth[need] + 1 for need in needs[name]), default=0)
    layers: list[list[str]] = [[] for _ in range(max(depth.values(), default=-1) + 1)]
    dependents: dict[str, list[str]] = {name: [] for name in needs}
    for name, own in needs.items():
        layers[depth[name]].append(name)
        for need in own:
            dependents[need].append(name)
    # Each task moves to the mean height of its neighbours on one side, which takes most crossings out.
    height = {name: (index + 0.5) / len(layer) for layer in layers for index, name in enumerate(layer)}
    for neighbours, order in [(dependents, layers[::-1]), (needs, layers)] * SWEEPS:
        for layer in order:
            wanted = {name: fmean(height[other] for other in neighbours[name] or [name]) for name in layer}
            layer.sort(key=wanted.__getitem__)
            height |= {name: (index + 0.5) / len(layer) for index, name in enumerate(layer)}
    return layers


def _corners(layers: list[list[str]], scale: Scale) -> dict[str, tuple[int, int]]:
    across, down = scale.width + scale.space, scale.height + scale.space
    # A long thin graph has to close up, or it would be all gaps.
    gap = scale.between_layers if scale is BOXES or len(layers) < 20 else 4 * scale.space
    bands: list[list[tuple[int, int, list[str]]]] = [[]]
    x = MARGIN
    for layer in layers:
        columns = -(-len(layer) // scale.rows)
        if bands[-1] and x + columns * across > scale.band_width:
            bands.append([])
            x = MARGIN
        bands[-1].append((x, columns, layer))
        x += columns * across - scale.space + gap
    corners: dict[str, tuple[int, int]] = {}
    top = MARGIN
    for band in bands:
        rows = [-(-len(layer) // columns) for _, columns, layer in band]
        for (x, columns, layer), own in zip(band, rows, strict=True):
            y = top + (max(rows) - own) * down // 2
            corners |= {name: (x + n % columns * across, y + n // columns * down) for n, name in enumerate(layer)}
        top += max(rows, default=0) * down + gap
    return corners


def _curve(start: tuple[int, int], end: tuple[int, int], scale: Scale) -> str:
    x1, y1, x2, y2 = start[0] + scale.width, start[1] + scale.height // 2, end[0], end[1] + scale.height // 2
    bend = min(abs(x2 - x1) // 2, 80)
    return f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"

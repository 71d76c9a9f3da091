"""Lays a task graph out from left to right, with each task one layer past the last of its needs."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from statistics import fmean
from typing import Literal, NamedTuple

MOST_BOXES = 80
MOST_BOXES_IN_A_LAYER = 12
MOST_NAMED = 400
LONGEST_LABEL = 40
LETTER_WIDTH = 8
CAPTION_LETTER_WIDTH = 6.2
BESIDE_A_LABEL = 30
MOST_EDGES = 4000
MARGIN = 12
SWEEPS = 2


class Scale(NamedTuple):
    name: Literal["boxes", "names", "cells"]
    width: int
    height: int
    space: int
    between_layers: int
    # A layer with more tasks goes on in another column.
    rows: int
    # A drawing that would be wider goes on below.
    band_width: float


BOXES = Scale("boxes", width=156, height=42, space=12, between_layers=56, rows=MOST_BOXES, band_width=float("inf"))
NAMES = Scale("names", width=72, height=24, space=4, between_layers=44, rows=25, band_width=1200)
CELLS = Scale("cells", width=17, height=17, space=3, between_layers=52, rows=24, band_width=1400)


class Place(NamedTuple):
    x: int
    y: int
    # The edges of its layer. Lines stop there, or one that passed behind a neighbour would seem to come from it.
    left: int
    right: int


class Drawing(NamedTuple):
    scale: Scale
    width: int
    height: int
    places: dict[str, Place]
    # Empty if the tasks are too many to name.
    labels: dict[str, str]
    # Each is a need, the task that has it, and an SVG path.
    edges: list[tuple[str, str, str]]
    edges_left_out: int


def draw(needs: Mapping[str, list[str]], longest_caption: int = 0) -> Drawing:
    """`longest_caption` is in letters, of the smaller line that a box has under its name."""
    layers = _layers(needs)
    labels = {name: _label(name) for name in needs} if len(needs) <= MOST_NAMED else {}
    scale = _scale(layers, labels)
    if scale.name == "boxes":
        scale = scale._replace(width=max(scale.width, round(CAPTION_LETTER_WIDTH * longest_caption) + BESIDE_A_LABEL))
    places = _places(layers, scale)
    pairs = [(need, name) for name, own in needs.items() for need in own]
    # Taken evenly, so that the shape of a dense graph still shows.
    drawn = pairs[:: len(pairs) // MOST_EDGES + 1]
    return Drawing(
        scale,
        max((place.right for place in places.values()), default=0) + MARGIN,
        max((place.y for place in places.values()), default=0) + scale.height + MARGIN,
        places,
        labels,
        [(need, name, _curve(places[need], places[name], scale)) for need, name in drawn],
        len(pairs) - len(drawn),
    )


def _label(name: str) -> str:
    half = LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def _scale(layers: list[list[str]], labels: dict[str, str]) -> Scale:
    if not labels:
        return CELLS
    scale = BOXES if len(labels) <= MOST_BOXES and max(map(len, layers)) <= MOST_BOXES_IN_A_LAYER else NAMES
    return scale._replace(width=max(scale.width, LETTER_WIDTH * max(map(len, labels.values())) + BESIDE_A_LABEL))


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


def _places(layers: list[list[str]], scale: Scale) -> dict[str, Place]:
    across, down = scale.width + scale.space, scale.height + scale.space
    # A long thin graph has to close up, or it would be all gaps.
    gap = scale.between_layers if scale.name == "boxes" or len(layers) < 20 else 4 * scale.space
    bands: list[list[tuple[int, int, list[str]]]] = [[]]
    x = MARGIN
    for layer in layers:
        columns = -(-len(layer) // scale.rows)
        if bands[-1] and x + columns * across > scale.band_width:
            bands.append([])
            x = MARGIN
        bands[-1].append((x, columns, layer))
        x += columns * across - scale.space + gap
    places: dict[str, Place] = {}
    top = MARGIN
    for band in bands:
        rows = [-(-len(layer) // columns) for _, columns, layer in band]
        for (x, columns, layer), own in zip(band, rows, strict=True):
            y = top + (max(rows) - own) * down // 2
            right = x + columns * across - scale.space
            for n, name in enumerate(layer):
                places[name] = Place(x + n // own * across, y + n % own * down, x, right)
        top += max(rows, default=0) * down + gap
    return places


def _curve(start: Place, end: Place, scale: Scale) -> str:
    x1, y1, x2, y2 = start.right, start.y + scale.height // 2, end.left, end.y + scale.height // 2
    bend = min(abs(x2 - x1) // 2, 80)
    return f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"

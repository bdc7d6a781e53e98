"""Places a graph's boxes in layers, from the top down. igraph orders each layer and routes the edges."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import igraph

WIDTH, HEIGHT = 136, 36
LONGEST_LABEL, ELLIPSIS = 18, "\N{HORIZONTAL ELLIPSIS}"
ACROSS, DOWN, MARGIN = 150, 56, 14
# A value that is read farther down, such as a mask in every layer, is drawn again where it is read.
LONGEST_EDGE = 16
# Across and down, in boxes.
Place: TypeAlias = list[float]


class Box(NamedTuple):
    """`kind` is "operation", "value" or "reference". `launches` and `lines` link it to the other views."""

    label: str
    detail: str
    launches: Sequence[int] = ()
    lines: Sequence[int] = ()
    kind: str = "operation"
    is_named: bool = False

    @property
    def short_label(self) -> str:
        """Of a name it keeps the end, as the start is much the same throughout a model."""
        label, kept = self.label, LONGEST_LABEL - 1
        if len(label) <= LONGEST_LABEL:
            return label
        return ELLIPSIS + label[-kept:] if self.is_named else label[:kept] + ELLIPSIS


class Drawing(NamedTuple):
    """Each box has the place of its top left corner. Edges are SVG paths."""

    width: int
    height: int
    boxes: list[tuple[Box, int, int]]
    edges: list[str]


def drawn(boxes: Sequence[Box], edges: Iterable[tuple[int, int]]) -> Drawing:
    boxes, edges = list(boxes), list(dict.fromkeys(edges))
    layers = _layers(len(boxes), edges)
    references: dict[int, int] = {}
    for place, (source, target) in sorted(enumerate(edges), key=lambda pair: layers[pair[1][1]]):
        if layers[target] - layers[source] > LONGEST_EDGE:
            if source not in references or layers[target] - layers[references[source]] > LONGEST_EDGE:
                references[source] = len(boxes)
                boxes.append(boxes[source]._replace(kind="reference"))
                layers.append(layers[target] - 1)
            edges[place] = references[source], target
    if not boxes:
        return Drawing(0, 0, [], [])
    placed, paths, left = dict[int, Place](), list[str](), 0.0
    graph = igraph.Graph(len(boxes), edges, directed=True, vertex_attrs={"box": range(len(boxes))})
    # Given several components at once, igraph routes their edges through uninitialised points.
    for part in graph.decompose("weak"):
        own = [layers[box] for box in part.vs["box"]]
        places, routes = _arranged(part, own, left)
        placed.update(zip(part.vs["box"], places, strict=True))
        paths += (_path(list(map(_corner, route))) for route in routes)
        left = 1 + max(x for x, _ in itertools.chain(places, *routes))
    right, bottom = _corner([left - 1, max(y for _, y in placed.values())])
    corners = [(box, *_corner(placed[number])) for number, box in enumerate(boxes)]
    return Drawing(right + WIDTH + MARGIN, bottom + HEIGHT + MARGIN, corners, paths)


def _arranged(part: igraph.Graph, layers: list[int], left: float) -> tuple[list[Place], list[list[Place]]]:
    """The places of a connected graph's boxes, from `left` on, and those that each edge goes through."""
    layout = part.layout_sugiyama(layers, maxiter=20)
    places, bends = _spread(layout.coords), [list(route) for route in layout.edge_routing]
    points = [*places, *itertools.chain(*bends)]
    least, top = map(min, zip(*points, strict=True))
    for point in points:
        point[:] = point[0] - least + left, point[1] - top + min(layers)
    ends = zip(part.get_edgelist(), bends, strict=True)
    return places, [[places[source], *between, places[target]] for (source, target), between in ends]


def _corner(place: Place) -> tuple[int, int]:
    return round(MARGIN + ACROSS * place[0]), round(MARGIN + DOWN * place[1])


def _layers(count: int, edges: list[tuple[int, int]]) -> list[int]:
    """Each box lies just above its first reader, so that a weight is drawn in the layer that uses it."""
    graph, layers = igraph.Graph(count, edges, directed=True), [0] * count
    order = graph.topological_sorting()
    for box in order:
        layers[box] = max((layers[source] + 1 for source in graph.predecessors(box)), default=0)
    for box in reversed(order):
        layers[box] = min((layers[reader] - 1 for reader in graph.successors(box)), default=layers[box])
    return layers


def _spread(places: list[Place]) -> list[Place]:
    """igraph sometimes puts two boxes of a layer less than one box apart."""
    in_rows = sorted(places, key=lambda place: place[::-1])
    for before, place in itertools.pairwise(in_rows):
        if place[1] == before[1]:
            place[0] = max(place[0], before[0] + 1)
    return places


def _path(corners: list[tuple[int, int]]) -> str:
    """From the bottom of the first box to the top of the last, and straight through the layers between."""
    (x, y), *rest = ((x + WIDTH // 2, y) for x, y in corners)
    path = f"M{x} {y + HEIGHT}"
    for across, down in rest:
        middle = (y + HEIGHT + down) // 2
        path += f"V{y + HEIGHT}C{x} {middle} {across} {middle} {across} {down}" if across != x else ""
        x, y = across, down
    return f"{path}V{y}"

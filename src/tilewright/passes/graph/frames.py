"""Writes an array's interior and keeps its narrow frame in one pass, where that would take two."""

import functools
from collections.abc import Callable, Iterable

from tilewright.composites import elementwise as el
from tilewright.composites.assembly import BORDERS, NARROW
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.control import Carried
from tilewright.ir.formulas import POINTWISE
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Contract, Full, Graph, IndexMap, Input, Iota, Map, Node, Update, View
from tilewright.passes.graph.rewriting import rewrite, users
from tilewright.passes.graph.simplify import simplify, written_in_place


def merge_frames(graph: Graph, least_bytes: int) -> Graph:
    """Such an update becomes a choice, by index, between its value and its base."""
    if not _framed(graph, least_bytes):
        return graph
    graph = simplify(graph)  # An update of a view's view becomes one update.
    chosen = _framed(graph, least_bytes)

    def rule(old: Node, node: Node) -> Node:
        if old not in chosen or not isinstance(node, Update) or (starts := _starts(node)) is None:
            return node
        axes = sym.axes_for(node.shape)
        places = [
            (axis - start, size) for axis, start, size in zip(axes, starts, node.map.shape, strict=True)
        ]
        if (stretched := _stretched(node.value, axes, [place for place, _ in places])) is None:
            return node
        margins = (m for place, size in places for m in (place, size - 1 - place) if not sym.at_most(0, m))
        inside = (el.less_equal(0, Iota(IndexMap(axes, (margin,)))) for margin in margins)
        return el.where(functools.reduce(el.both, inside), stretched, node.base)

    return rewrite(graph, rule)


def _framed(graph: Graph, least_bytes: int) -> set[Node]:
    nodes = graph.nodes()
    readers, in_place = users(nodes), written_in_place(graph)

    def suits(node: Node) -> bool:
        if not isinstance(node, Update) or node in in_place or dtypes.computed_as(node.dtype) != node.dtype:
            return False
        if sym.typical(node.size) * node.dtype.itemsize < least_bytes or _starts(node) is None:
            return False
        is_stencil = isinstance(node.base, Carried) and len(readers[node.base]) > 2
        is_fresh = isinstance(node.base, Input) or (
            isinstance(node.base, Full) and node.base.value is not None
        )
        # A product wants to write, and to read, a padded array in place.
        neighbours = _reached([node.value], lambda n: n.operands) | _reached(
            readers[node], readers.__getitem__
        )
        return (is_stencil or is_fresh) and not any(isinstance(each, Contract) for each in neighbours)

    return set(filter(suits, nodes))


def _starts(update: Update) -> list[Int] | None:
    """Where the update begins on each axis, if it leaves only a narrow frame."""
    map = update.map
    if update.positions or update.reducer or len(map.axes) != update.ndim or map.shape == update.shape:
        return None
    starts = [entry - axis for entry, axis in zip(map.index, map.axes, strict=True)]
    margins = (whole - size for whole, size in zip(update.shape, map.shape, strict=True))
    is_narrow = all(sym.at_most(margin, NARROW) for margin in (*starts, *margins))
    return starts if is_narrow and all(isinstance(start, int) for start in starts) else None


def _stretched(value: Node, axes: tuple[Int, ...], places: list[Int]) -> Node | None:
    """The value at `places`. Where those are outside it, anything that is safe to read will do.

    A value that may be empty is computed anew, from arrays that can't be.
    """
    shape = IndexMap(axes, ()).shape

    def clamped(source: Node, index: Iterable[Int]) -> Node | None:
        if not all(size in shape or sym.at_most(1, size) for size in source.shape):
            return None
        return View(source, IndexMap(axes, tuple(map(BORDERS["edge"], index, source.shape))))

    if direct := clamped(value, places):
        return direct
    done: dict[Node, Node] = {}
    parts = _reached([value], lambda node: node.operands if isinstance(node, Map) else [])
    for part in sorted(parts, key=lambda node: node.time):
        match part:
            case Map():
                done[part] = part.rebuilt(done.__getitem__)
            case Full(constant):
                done[part] = Full(constant, shape, part.dtype)
            case View(source, view) if read := clamped(source, view(places)):
                done[part] = read
            case _:
                return None
    return done[value]


def _reached(first: Iterable[Node], step: Callable[[Node], list[Node]]) -> set[Node]:
    """The nodes that `step` leads to through element-wise ones."""
    found, pending = set[Node](), list(first)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += step(node) if isinstance(node, POINTWISE) else ()
    return found

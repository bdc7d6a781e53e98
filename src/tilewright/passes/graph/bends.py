"""Indices that are linear but for a narrow border, as those of a rolled or an edge-padded array are."""

import functools
from collections.abc import Iterable, Iterator

from tilewright.composites.assembly import joined
from tilewright.composites.views import Span, slicing_along
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int, Minimum, Pair, Var
from tilewright.ir.tensor import Graph, IndexMap, Node, View
from tilewright.passes.graph.rewriting import rewrite

WIDEST_BORDER = 16


@functools.lru_cache(4096)
def straightened(value: Int, variable: Var) -> tuple[Int, tuple[Int, ...]]:
    """The value away from the ends of `variable`, and integers that aren't negative where it is that."""
    conditions: list[Int] = []

    def visit(atom: sym.Atom) -> Int:
        if not isinstance(atom, Pair) or variable not in atom.free:
            return atom
        left, right = (sym.map_atoms(side, visit) for side in (atom.left, atom.right))
        if isinstance(atom, Minimum):
            left, right = sorted((left, right), key=sym.typical)
            inside, needs, widest = left, [right - left], WIDEST_BORDER
        else:
            inside = sym.typical(left) // max(1, sym.typical(right))
            needs = [left - inside * right, (inside + 1) * right - 1 - left]
            widest = min(WIDEST_BORDER, sym.typical(right) // 4)
        if not all(nearly_holds(need, variable, widest) for need in needs):
            return atom.combine(left, right)
        conditions.extend(needs)
        return inside

    return sym.map_atoms(value, visit), tuple(conditions)


def nearly_holds(condition: Int, variable: Var, widest: int = WIDEST_BORDER) -> bool:
    """Whether `condition >= 0` fails only at a few points, at one end of `variable`."""
    slope = sym.coefficient(condition, variable)
    return isinstance(slope, int) and slope != 0 and sym.at_most(-widest * abs(slope), condition)


def interior(conditions: Iterable[Int], variable: Var) -> tuple[Int, Int]:
    """From where up to where the conditions hold. Where that is nowhere, the first may be past the second."""
    first: Int = 0
    last = variable.size
    for condition in conditions:
        slope = sym.static(sym.coefficient(condition, variable) or 0)
        room = (condition - slope * variable) // abs(slope)
        first, last = (sym.maximum(first, -room), last) if slope > 0 else (first, sym.minimum(last, room + 1))
    return first, last


def has_border(node: Node) -> bool:
    return isinstance(node, View) and any(_borders(node.map))


def _borders(map: IndexMap) -> Iterator[tuple[Var, list[Int]]]:
    """Each axis along which the map bends, with the conditions of its interior."""
    bent = [entry for entry in map.index if any(isinstance(atom, Pair) for atom in sym.atoms(entry))]
    for axis in sym.variables(map.axes) if bent else ():
        needs = [need for entry in bent for need in straightened(entry, axis)[1]]
        if needs and all(sym.free(need).intersection(map.axes) == {axis} for need in needs):
            yield axis, needs


def cut_off_borders(graph: Graph) -> Graph:
    """Puts each view with a border together from pieces, which suits a machine that copies whole boxes."""

    def rule(old: Node, node: Node) -> Node:
        if not isinstance(node, View) or not has_border(node):
            return node
        axis, conditions = next(_borders(node.map))
        place, (first, last) = node.map.axes.index(axis), interior(conditions, axis)
        first = sym.minimum(first, axis.size)
        last = sym.maximum(first, last)
        straight = IndexMap(node.map.axes, tuple(straightened(entry, axis)[0] for entry in node.map.index))
        pieces = (node.map, 0, first), (straight, first, last), (node.map, last, axis.size)
        parts = [
            View(node.source, map.after(slicing_along(node.shape, place, Span(start, stop - start))))
            for map, start, stop in pieces
            if start != stop
        ]
        return joined(parts, place, node.shape)

    return rewrite(graph, rule) if any(map(has_border, graph.nodes())) else graph

"""Indices that are linear but for a narrow border, as those of a rolled or an edge-padded array are."""

import functools

from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int, Minimum, Pair, Var
from tilewright.ir.tensor import Node, View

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


def has_border(node: Node) -> bool:
    return isinstance(node, View) and any(
        straightened(entry, axis)[1]
        for entry in node.map.index
        if any(isinstance(atom, Pair) for atom in sym.atoms(entry))
        for axis in sym.variables(node.map.axes)
    )

"""Keeps indices linear across reshapes."""

from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign


def split_axes(stage: Assign) -> Assign:
    """Splits axes that a reshape divides, so that indices are linear and vectors can be loaded whole."""
    for expr in (stage.target, *stage.expressions):
        for quotient in (atom for integer in expr.integers for atom in sym.atoms(integer)):
            if not isinstance(quotient, sym.Quotient) or not isinstance(step := quotient.right, int):
                continue
            for axis in stage.axes if stage.kind in ("scan", "sort") else stage.variables:
                divisible = sym.known_divisor(axis.size) % step == 0 and axis.size != step
                if divisible and sym.coefficient(quotient.left, axis) in (1, -1):
                    high, low = sym.Var(axis.name, axis.size // step), sym.Var(axis.name, step)
                    return split_axes(stage.reindexed({axis: high * step + low}, {axis: (high, low)}))
    return stage

"""Splits a stage whose functions nest so deeply that their compositions would be too long a chain."""

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F64
from tilewright.ir.expressions import Apply, Element, Expr
from tilewright.ir.operators import OPERATORS
from tilewright.ir.statements import Assign
from tilewright.passes.stages import access, staging

# In the operators' own costs: about four sines.
LONGEST_CHAIN = 100


def in_shallow_parts(stage: Assign) -> list[Assign]:
    parts: list[Assign] = []
    lengths: dict[Expr, float] = {}

    def stored(expr: Expr) -> Expr:
        if not isinstance(expr, Apply) or expr.dtype == F64:
            return expr
        below = max(lengths.get(operand, 0) for operand in expr.operands)
        lengths[expr] = below + OPERATORS[expr.operator].cost
        if lengths[expr] <= LONGEST_CHAIN or OPERATORS[expr.operator].cost < LONGEST_CHAIN / 10:
            return expr
        index = tuple(access.used(expr, stage))
        shape = tuple(variable.size for variable in index)
        held = Element(Buffer(expr.operator, "workspace", expr.dtype, shape, sym.dense_strides(shape)), index)
        own = {variable: sym.Var(variable.name, variable.size) for variable in index}
        parts.append(
            staging.copy(held, expr, stage).reindexed(own, {old: (new,) for old, new in own.items()})
        )
        return held

    shallow = stage.rewritten(ex.Rewriter(rule=stored))
    return [*parts, shallow] if parts else [stage]

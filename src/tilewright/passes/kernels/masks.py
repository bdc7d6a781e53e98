"""Finds the index masks outside which a streaming loop adds nothing, so that it can skip those tiles."""

import math

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL
from tilewright.ir.expressions import Apply, Constant, Element, Expr, NonNegative
from tilewright.ir.operators import identity
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.kernels.streaming import Stream
from tilewright.passes.stages import access
from tilewright.passes.stages.groups import Axis


def live_conditions(stream: Stream, axes: list[Axis]) -> list[Int]:
    """Integers that are non-negative wherever a term matters, written in the first variable of each axis."""
    if any(
        not stream.accumulates(stage) and stage.target.buffer not in stream.private for stage in stream.inside
    ):
        return []
    standard: dict[Var, Int] = {v: axis.variables[0] for axis in (*axes, stream.axis) for v in axis.variables}
    candidates: dict[Int, None] = {}
    for stage in stream.inside:
        for mask in (expr for expr in stage.expressions if isinstance(expr, NonNegative)):
            variables = access.used(mask, stage)
            linear = all(v in standard and isinstance(sym.coefficient(mask.value, v), int) for v in variables)
            if linear and not mask.children and stream.axis.of(stage) in variables:
                candidates[sym.substitute(mask.value, standard)] = None
    return [
        side for mask in candidates for side in (mask, -1 - mask) if _adds_nothing(stream, standard, side)
    ]


def _adds_nothing(stream: Stream, standard: dict[Var, Int], condition: Int) -> bool:
    """Whether every running result gets its identity where `condition` is negative."""
    known: dict[Buffer, Expr] = {}

    def assume(expr: Expr) -> Expr:
        if isinstance(expr, NonNegative) and (value := sym.substitute(expr.value, standard)) in (
            condition,
            -1 - condition,
        ):
            return ex.constant(value != condition, BOOL)
        if isinstance(expr, Element):
            return known.get(expr.buffer, expr)
        return _absorbed(expr) if isinstance(expr, Apply) else expr

    for stage in stream.inside:
        value = ex.Rewriter(rule=assume)(stage.value)
        if any(isinstance(expr, ex.Guarded) for expr in stage.expressions):
            return False
        if stream.accumulates(stage):
            if not isinstance(value, Constant) or value.value != identity(stage.reducer or "", value.dtype):
                return False
        elif stage.kind == "map" and isinstance(value, Constant):
            known[stage.target.buffer] = value
    return True


def _absorbed(expr: Apply) -> Expr:
    """The operand that decides the result alone. Excluded terms count for nothing, even if NaN."""
    for place, operand in enumerate(expr.operands):
        if isinstance(operand, Constant):
            match expr.operator, place:
                case ("multiply" | "bitwise_and", _) if operand.value == 0:
                    return operand
                case ("add" | "bitwise_or", _) if operand.dtype == BOOL and operand.value:
                    return operand
                case ("add", _) | ("subtract", 0) | ("multiply_add", 2) if operand.value == -math.inf:
                    return operand
    return expr

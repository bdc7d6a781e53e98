"""Gives a masked nest a second, unmasked form for the tiles that lie wholly inside its masks."""

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL
from tilewright.ir.statements import If, Nest, Statement
from tilewright.passes.stages import access

# A smaller nest doesn't repay the time to compile it twice.
LEAST_POINTS = 2048


def split_interior(nest: Statement) -> list[Statement]:
    if not isinstance(nest, Nest) or access.points(nest.order) < LEAST_POINTS:
        return [nest]
    inside: ex.Expr = ex.constant(True, BOOL)
    decided: dict[ex.Expr, ex.Expr] = {}
    for mask in dict.fromkeys(expr for stage in nest.body for expr in stage.expressions):
        if isinstance(mask, ex.NonNegative) and nest.order[-1] in mask.free and not mask.children:
            least = sym.extreme(mask.value, nest.order, greatest=False)
            if least is not None and not isinstance(holds := ex.non_negative(least), ex.Constant):
                inside, decided[mask] = ex.apply("bitwise_and", inside, holds), ex.constant(True, BOOL)
    if not decided:
        return [nest]
    unmasking = ex.Rewriter(rule=lambda expr: decided.get(expr, expr))
    unmasked = nest.replace(body=tuple(stage.rewritten(unmasking) for stage in nest.body))
    return [If(inside, (unmasked,)), If(ex.apply("invert", inside), (nest,))]

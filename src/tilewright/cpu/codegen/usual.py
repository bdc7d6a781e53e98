"""An index from data may count from the end, be clamped or fail its check, but it seldom does.

A branch round all that is predicted, so the loads that follow don't wait for the arithmetic.
"""

from typing import NamedTuple

from tilewright.ir import expressions as ex
from tilewright.ir.expressions import Apply, Expr, Guarded


class Usual(NamedTuple):
    """An expression equals `value` wherever `condition` holds."""

    value: Expr
    condition: Expr


def usual_form(expr: Expr) -> Usual | None:
    match expr:
        case Apply("where", (negative, _, index)) if index.dtype.kind == "i":
            counts_back = negative is ex.apply("less", index, ex.constant(0, index.dtype))
            return Usual(index, ex.apply("invert", negative)) if counts_back else None
        case Guarded(index, valid) if usual := usual_form(index):
            known = {index: usual.value}
            plain = ex.Rewriter(rule=lambda part: known.get(part, part))
            return Usual(usual.value, ex.apply("bitwise_and", usual.condition, plain(valid)))
        case Apply("minimum" | "maximum" as clamp, (index, limit)) if usual := usual_form(index):
            ordered = (usual.value, limit) if clamp == "minimum" else (limit, usual.value)
            within = ex.apply("less_equal", *ordered)
            return Usual(usual.value, ex.apply("bitwise_and", usual.condition, within))
    return None

"""What the host can work out for itself, as Python."""

from collections.abc import Callable

from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import BOOL

_ON_BOOLS = {"bitwise_and": "({} and {})", "bitwise_or": "({} or {})", "invert": "(not {})"}
_ON_INTEGERS = {
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "equal": "({} == {})",
    "not_equal": "({} != {})",
    "minimum": "min({}, {})",
    "maximum": "max({}, {})",
    "where": "({1} if {0} else {2})",
}


def _template(expr: ex.Apply) -> str | None:
    return _ON_INTEGERS.get(expr.operator) or (_ON_BOOLS.get(expr.operator) if expr.dtype == BOOL else None)


def is_simple(value: ex.Expr) -> bool:
    """Whether it reads no memory, and Python's integers give its exact value."""
    return all(
        expr.dtype.kind in "biu"
        and (_template(expr) if isinstance(expr, ex.Apply) else not isinstance(expr, ex.Element | ex.Guarded))
        for expr in ex.walk([value])
    )


def spelled(value: ex.Expr, integer: Callable[..., str]) -> str:
    match value:
        case ex.Constant():
            return repr(value.value.item())
        case ex.Index():
            return f"({integer(value.value)})"
        case ex.NonNegative():
            return f"({integer(value.value)} >= 0)"
    assert isinstance(value, ex.Apply)
    return (_template(value) or "").format(*(spelled(operand, integer) for operand in value.operands))

"""The least and the greatest value that an integer expression can have."""

import functools
import itertools

from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Apply, Constant, Expr, Index
from tilewright.ir.symbolic import Bounds

# float32 holds every integer up to here.
EXACT_IN_FLOAT = 1 << 24


@functools.lru_cache(16384)
def value_range(value: Expr) -> Bounds:
    unwrapped = unwrapped_range(value)
    return unwrapped if within(unwrapped, value.dtype) else dtypes.limits(value.dtype)


def within(bounds: Bounds, dtype: DType) -> bool:
    least, greatest = dtypes.limits(dtype)
    return least <= bounds[0] and bounds[1] <= greatest


def is_exact_in_float(bounds: Bounds) -> bool:
    return max(map(abs, bounds)) <= EXACT_IN_FLOAT


def unwrapped_range(value: Expr) -> Bounds:
    """What the last operation would give if its type were wide enough."""
    if dtypes.is_float(value.dtype):
        return dtypes.limits(value.dtype)
    match value:
        case Constant():
            return int(value.value), int(value.value)
        case Index(integer):
            return sym.bounds(integer)
        case Apply(operator, operands) if value.dtype != dtypes.BOOL:
            return _of_operator(operator, [value_range(operand) for operand in operands])
    return dtypes.limits(value.dtype)


def _of_operator(operator: str, operands: list[Bounds]) -> Bounds:
    (a, b), (c, d) = operands[0], operands[-1]
    match operator:
        case "cast":
            return a, b
        case "where":
            return min(operands[1][0], c), max(operands[1][1], d)
        case "add":
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "multiply":
            corners = [x * y for x, y in itertools.product((a, b), (c, d))]
            return min(corners), max(corners)
        case "negative":
            return -b, -a
        case "invert":
            return -1 - b, -1 - a
        case "absolute":
            return 0, max(-a, b)
        case "maximum":
            return max(a, c), max(b, d)
        case "minimum":
            return min(a, c), min(b, d)
        case "remainder" if c >= 0:
            return 0, d
        case "floor_divide" | "right_shift" if c >= 0:
            return min(a, 0), max(b, 0)
        case "bitwise_and" if max(a, c) >= 0:
            return 0, min(high for low, high in operands if low >= 0)
    return dtypes.limits(dtypes.F64)

"""What the tensor cores are given for a contraction. The cost model and the code generator agree on it."""

import math
from collections.abc import Sequence

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import BF16, F32, I8, I32, DType
from tilewright.ir.statements import Assign
from tilewright.passes.stages import access

LARGEST_BFLOAT16 = math.ldexp(255, 120)


def narrowest(factor: ex.Expr, contraction: Assign) -> tuple[ex.Expr, DType]:
    """The factor without a cast that only widens it, and the type that it can be multiplied in."""
    if isinstance(factor, ex.Apply) and factor.operator == "cast":
        (source,) = factor.operands
        is_half = factor.dtype == F32 and dtypes.computed_as(source.dtype) == F32
        if is_half or (source.dtype, factor.dtype) == (I8, I32):
            return source, source.dtype
    return factor, factor.dtype if contraction.factor_dtype is None else contraction.factor_dtype


def factor_types(contraction: Assign) -> tuple[DType, DType]:
    left, right = (narrowest(factor, contraction)[1] for factor in access.factors(contraction))
    return left, right


def passes(contraction: Assign, is_fast: bool) -> int:
    """How many bfloat16 products each term takes as long as. It is 0 if the tensor cores can't do it."""
    left, right = factor_types(contraction)
    if contraction.value.dtype != F32:
        return int(left == right == I8)
    if left == right != F32:
        return 1
    return 2 if is_fast else 3 if {left, right} == {F32, BF16} else 6


def terms_at_once(contraction: Assign) -> int:
    """A row of 128 bytes suits the layouts of shared memory."""
    types = factor_types(contraction)
    is_all_16_bit = BF16 in types and any(map(stored_parts, access.factors(contraction)))
    return 128 // (2 if is_all_16_bit else max(dtype.itemsize for dtype in types))


def split(x: ex.Expr, other: DType = F32) -> list[ex.Expr]:
    """Three bfloat16 whose sum is the float32, largest first.

    Against another float32, an infinity goes in the last, which meets only that one's first and so never a
    stray zero. Against a bfloat16 it goes in the first.
    """
    most, one, zero = (ex.constant(value, F32) for value in (LARGEST_BFLOAT16, 1, 0))
    is_finite = ex.apply("less", ex.apply("absolute", x), ex.constant(math.inf, F32))
    clamped = ex.apply("maximum", ex.apply("minimum", x, most), ex.apply("negative", most))
    sign = ex.apply("where", ex.apply("less", x, zero), ex.apply("negative", one), one)
    high = ex.cast(ex.apply("where", is_finite, clamped, sign if other == F32 else x), BF16)
    rest = ex.apply("subtract", x, ex.cast(high, F32))
    rest = rest if other == F32 else ex.apply("where", is_finite, rest, zero)
    middle = ex.cast(ex.apply("where", is_finite, rest, zero), BF16)
    return [high, middle, ex.cast(ex.apply("subtract", rest, ex.cast(middle, F32)), BF16)]


def joined(parts: Sequence[ex.Expr]) -> ex.Expr:
    high, middle, low = (ex.cast(part, F32) for part in parts)
    return ex.apply("add", ex.apply("add", high, middle), low)


def stored_parts(factor: ex.Expr) -> list[ex.Expr]:
    """The elements that it is `joined` from, if it is."""
    parts = [expr for expr in ex.walk([factor]) if isinstance(expr, ex.Element) and expr.dtype == BF16]
    is_joined = len(parts) == 3 and all(part.buffer.is_split for part in parts) and joined(parts) is factor
    return [*parts] if is_joined else []

"""What the tensor cores are given for a contraction. The cost model and the code generator agree on it."""

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import F32, I8, I32, DType
from tilewright.ir.statements import Assign
from tilewright.passes import access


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
    return 2 if is_fast else 3 if {left, right} == {F32, dtypes.BF16} else 6


def terms_at_once(contraction: Assign) -> int:
    """A row of 128 bytes suits the layouts of shared memory."""
    return 128 // max(dtype.itemsize for dtype in factor_types(contraction))

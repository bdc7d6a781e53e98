"""Integer operators whose NumPy meaning takes more than LLVM's instruction."""

import numpy as np

from tilewright.cpu.llvm.builder import Value
from tilewright.ir.dtypes import DType


def _unsigned(x: Value) -> Value:
    dtype: DType = np.dtype(f"u{x.dtype.itemsize}")
    return x.view(dtype)


def absolute(x: Value) -> Value:
    return (x < 0).select(-x, x) if x.dtype.kind == "i" else x


def left_shift(x: Value, count: Value) -> Value:
    """A count that is negative or past the width shifts every bit out."""
    return (_unsigned(count) < 8 * x.dtype.itemsize).select(x << count, 0)


def right_shift(x: Value, count: Value) -> Value:
    width = 8 * x.dtype.itemsize
    in_range = _unsigned(count) < width
    return x >> in_range.select(count, width - 1) if x.dtype.kind == "i" else in_range.select(x >> count, 0)


def power(base: Value, exponent: Value) -> Value:
    """Squares and multiplies: at most one round for each bit of the exponent."""
    code = base.code
    result, square = code.variable(code.constant(1, base.dtype, base.lanes)), code.variable(base)
    remaining = code.variable(_unsigned(exponent))
    with code.forever() as loop:
        result.value = (remaining.value & 1).ne(0).select(result.value * square.value, result.value)
        square.value *= square.value
        remaining.value >>= 1
        loop.break_if(~remaining.value.ne(0).any())
    return result.value

"""What the opcodes that are no ufunc compute, on NumPy arrays of their windows' shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir.dtypes import F32, I32, Array, DType


def product(left: Array, right: Array) -> Array:
    if dtypes.is_float(left.dtype):
        return np.matmul(left.astype(F32, copy=False), right.astype(F32, copy=False))  # type: ignore[no-any-return]
    # Exact, and much quicker than NumPy's product of integers.
    return np.matmul(left.astype(np.float64), right.astype(np.float64)).astype(I32)  # type: ignore[no-any-return]


def product_added(sums: Array, left: Array, right: Array) -> Any:
    return sums + product(left, right)


def comparison(ufunc: np.ufunc) -> Callable[[Any, Any], Array]:
    return lambda left, right: np.packbits(ufunc(left, right), axis=1, bitorder="little")


def select(mask: Array, chosen: Array, otherwise: Array) -> Array:
    bits = np.unpackbits(mask, axis=1, count=chosen.shape[1], bitorder="little")
    return np.where(bits.view(np.bool_), chosen, otherwise)


def converted(values: Array, dtype: DType) -> Array:
    """Floats become integers by truncation, saturating, and NaN becomes 0. Integers wrap."""
    if dtypes.is_float(values.dtype) and not dtypes.is_float(dtype):
        least, greatest = dtypes.limits(dtype)
        wide = np.nan_to_num(values.astype(np.float64), nan=0)
        return np.where(wide >= greatest, greatest, np.maximum(wide, least).astype(dtype)).astype(dtype)
    return values.astype(dtype)

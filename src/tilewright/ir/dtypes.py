"""The element types that programs may use."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]
Number: TypeAlias = bool | int | float

BOOL: DType = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
BF16: DType = np.dtype(ml_dtypes.bfloat16)

INTEGERS: tuple[DType, ...] = (I8, I16, I32, I64, U8, U16, U32, U64)
FLOATS: tuple[DType, ...] = (F16, BF16, F32, F64)
SUPPORTED: tuple[DType, ...] = (BOOL, *INTEGERS, *FLOATS)


def kind(dtype: DType) -> str:
    """NumPy's kind letter (b, i, u or f), with bfloat16 counted as a float."""
    return "f" if dtype == BF16 else dtype.kind


def is_float(dtype: DType) -> bool:
    return kind(dtype) == "f"


def computed_as(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` runs in: 16-bit floats are only a storage format."""
    return F32 if dtype.itemsize == 2 and is_float(dtype) else dtype


def unsigned_like(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def limits(dtype: DType) -> tuple[Number, Number]:
    """The least and the greatest value."""
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

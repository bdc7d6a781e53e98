"""The element types that programs may use."""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]
Number: TypeAlias = bool | int | float

BOOL: DType = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))

INTEGERS: tuple[DType, ...] = (I8, I16, I32, I64, U8, U16, U32, U64)
NUMPYS_OWN: tuple[DType, ...] = (BOOL, *INTEGERS, F16, F32, F64)

# ml_dtypes takes as long to import as the whole compiler, so these two load on first use.
# Code that every program passes through asks `is_bfloat16` and `supported` instead.
BF16: DType
SUPPORTED: tuple[DType, ...]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in ("BF16", "SUPPORTED"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        bfloat16 = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
        globals().update(BF16=bfloat16, SUPPORTED=(BOOL, *INTEGERS, F16, bfloat16, F32, F64))
        return globals()[name]


def is_bfloat16(dtype: DType | type) -> bool:
    """Takes a scalar type too."""
    scalar = dtype if isinstance(dtype, type) else dtype.type
    return scalar.__name__ == "bfloat16" and scalar.__module__ == "ml_dtypes"


def supported(dtype: DType) -> DType | None:
    """The dtype as programs have it, if they may. Equal ones can differ in type, as long and long long do."""
    if dtype in NUMPYS_OWN:
        return NUMPYS_OWN[NUMPYS_OWN.index(dtype)]
    return np.dtype(dtype.type) if is_bfloat16(dtype) and dtype.isnative else None


def float_format(dtype: DType) -> "np.finfo[Any]":
    """Unlike np.finfo, this knows bfloat16."""
    info: np.finfo[Any] = (importlib.import_module("ml_dtypes") if is_bfloat16(dtype) else np).finfo(dtype)
    return info


def kind(dtype: DType) -> str:
    """NumPy's kind letter (b, i, u or f), with bfloat16 counted as a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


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

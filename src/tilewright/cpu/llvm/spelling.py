"""How LLVM's assembly language spells types and constants."""

import functools

import numpy as np

from tilewright.ir.dtypes import BOOL, F16, F32, F64, DType, Number

POINTER: DType = np.dtype(object)

_NAMED_TYPES = {F16: "half", F32: "float", F64: "double", BOOL: "i1", POINTER: "ptr"}


class Constant(str):
    """An integer one knows the `bits` in each of its lanes, and a float one the `number`."""

    bits: int | None = None
    number: float | None = None


@functools.cache
def llvm_type(dtype: DType | None, lanes: int = 1) -> str:
    """bool is one bit, and bfloat16 is its 16 bits as an integer."""
    if dtype is None:
        return "void"
    if lanes > 1:
        return f"<{lanes} x {llvm_type(dtype)}>"
    return _NAMED_TYPES.get(dtype) or f"i{8 * dtype.itemsize}"


@functools.cache
def intrinsic_suffix(dtype: DType, lanes: int) -> str:
    scalar = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else "p0" if dtype == POINTER else llvm_type(dtype)
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def uniform(number: Number, dtype: DType, lanes: int) -> Constant:
    """The same number in every lane."""
    if dtype.kind == "f":
        # A float of any width is spelt with the bits of the equal double.
        rounded = np.float64(dtype.type(number))
        constant = _in_every_lane(f"0x{int(rounded.view(np.uint64)):016X}", dtype, lanes)
        constant.number = float(rounded)
    else:
        bits = int(number) & (1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize) - 1)
        constant = _in_every_lane(str(bits), dtype, lanes)
        constant.bits = bits
    return constant


def _in_every_lane(scalar: str, dtype: DType, lanes: int) -> Constant:
    return Constant(f"splat ({llvm_type(dtype)} {scalar})" if lanes > 1 else scalar)


@functools.lru_cache(maxsize=4096)
def vector(integers: tuple[int, ...], dtype: DType) -> Constant:
    return Constant(f"<{', '.join(f'{llvm_type(dtype)} {integer}' for integer in integers)}>")


def symbol(name: str) -> Constant:
    """The address of a function or a global."""
    return Constant(f'@"{name}"')

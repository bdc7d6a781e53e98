"""Conversions between dtypes. None gives poison or needs compiler-rt, which isn't linked."""

from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths.floats import absolute, bits_of, is_nan
from tilewright.cpu.maths.support import converts_float16
from tilewright.ir import dtypes
from tilewright.ir.dtypes import F16, F32, F64, I32, I64, U16, U32, U64, DType
from tilewright.machine import Machine

# What float32 has beyond float16.
_EXTRA_FRACTION_BITS, _EXTRA_BIAS = 13, 112
_FLOAT16_INFINITY, _FLOAT16_NAN, _BFLOAT16_NAN = 0x7C00, 0x7E00, 0x7FC0


def cast(x: Value, dtype: DType, machine: Machine) -> Value:
    if x.dtype == dtype:
        return x
    if dtypes.is_bfloat16(x.dtype):
        return cast((x.view(U16).to(U32) << 16).view(F32), dtype, machine)
    if x.dtype == F16:
        return cast(x.to(F32) if converts_float16(machine) else _from_float16(x), dtype, machine)
    if dtypes.computed_as(dtype) != dtype:
        # Freezing stops LLVM from merging the two steps into one that it has no instruction for.
        single = _on_the_way_to_16_bits(x).frozen()
        if dtype != F16:
            return _to_bfloat16(single)
        return single.to(F16) if converts_float16(machine) else _to_float16(single)
    if dtypes.is_float(x.dtype) and dtype in dtypes.INTEGERS:
        return _to_integer(x, dtype)
    return x.to(dtype)


def _to_integer(x: Value, dtype: DType) -> Value:
    """Converts to a signed type of at least 32 bits and wraps from there, as NumPy does on x86."""
    signed = I64 if dtype.itemsize == 8 else I32
    if dtype not in (U32, U64):
        return x.to(signed).frozen().to(dtype)
    top_bit = 1 << 8 * dtype.itemsize - 1
    large = x >= top_bit
    low_bits = large.select(x - top_bit, x).to(signed).frozen().to(dtype)
    return large.select(low_bits | top_bit, low_bits)


def _on_the_way_to_16_bits(x: Value) -> Value:
    """A float32 that rounds to either 16-bit float just as `x` itself would."""
    if x.dtype == F32 or x.dtype.itemsize < 4:
        return x.to(F32)
    if x.dtype in (I64, U64):
        x = (absolute(x.to(F64)) < 2.0**53).select(x, _round_to_odd(x, 11))
    # Two bits more than float16's fraction settle its rounding, and fit even among float32's denormals.
    return _round_to_odd(bits_of(x.to(F64)), 52 - 12).view(F64).to(F32)


def _round_to_odd(bits: Value, count: int) -> Value:
    """Clears `count` low bits, and sets the next if any was set. Rounding again then does no harm."""
    low = (1 << count) - 1
    return (bits | (bits & low) + low) & ~low


def _shift_rounding(bits: Value, count: int) -> Value:
    """bits >> count, rounded to the nearest and ties to even."""
    return (bits + ((1 << count - 1) - 1) + (bits >> count & 1)) >> count


def _to_bfloat16(x: Value) -> Value:
    bits = x.view(U32)
    nan = bits >> 16 & 0x8000 | _BFLOAT16_NAN
    return is_nan(x).select(nan, _shift_rounding(bits, 16)).to(U16).view(dtypes.BF16)


def _to_float16(x: Value) -> Value:
    magnitude = absolute(x)
    normal = _shift_rounding(bits_of(magnitude) - (_EXTRA_BIAS << 23), _EXTRA_FRACTION_BITS)
    # The last place of 0.5 is the least float16, so the addition rounds to a count of those.
    denormal = bits_of(magnitude + 0.5) & 0xFFFF
    bits = (magnitude < 2.0**-14).select(denormal, (magnitude < 2.0**16).select(normal, _FLOAT16_INFINITY))
    return (is_nan(x).select(_FLOAT16_NAN, bits) | bits_of(x) >> 16 & 0x8000).to(U16).view(F16)


def _from_float16(x: Value) -> Value:
    bits = x.view(U16).to(I32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << _EXTRA_FRACTION_BITS) + (_EXTRA_BIAS << 23)
    normal = (magnitude < _FLOAT16_INFINITY).select(normal, normal | 0xFF << 23)
    denormal = bits_of(magnitude.to(F32) * 2.0**-24)
    return ((magnitude < 1 << 10).select(denormal, normal) | (bits & 0x8000) << 16).view(F32)

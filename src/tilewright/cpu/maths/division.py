"""`floor_divide`, `remainder` and `fmod`, for integers and floats."""

from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths.floats import FORMATS, absolute, copysign, through_libm, times_sign, unless_rare
from tilewright.cpu.maths.support import fuses_multiply_add
from tilewright.ir.dtypes import F32, F64, I32
from tilewright.machine import Machine


def fmod(a: Value, b: Value, machine: Machine) -> Value:
    """The remainder that has the sign of `a`."""
    return _float_fmod(a, b, machine) if a.dtype.kind == "f" else _truncating_divide(a, b)[1]


def remainder(a: Value, b: Value, machine: Machine) -> Value:
    """The remainder that has the sign of `b`."""
    rest = fmod(a, b, machine)
    if a.dtype.kind == "u":
        return rest
    rest = _rounded_up(rest, b).select(rest + b, rest)
    return copysign(rest, b) if a.dtype.kind == "f" else rest


def floor_divide(a: Value, b: Value, machine: Machine) -> Value:
    if a.dtype.kind == "f":
        return _float_floor_divide(a, b, machine)
    quotient, rest = _truncating_divide(a, b)
    return quotient if a.dtype.kind == "u" else quotient - _rounded_up(rest, b).to(a.dtype)


def _rounded_up(rest: Value, b: Value) -> Value:
    """Whether the truncating division that left `rest` gave more than the floor."""
    return rest.ne(0) & ((rest < 0) ^ (b < 0))


def _truncating_divide(a: Value, b: Value) -> tuple[Value, Value]:
    """The integer quotient and remainder. The divisors that can trap, 0 and -1, never reach the hardware."""
    signed = a.dtype.kind == "i"
    traps = b.eq(0) | b.eq(-1) if signed else b.eq(0)
    divisor = traps.select(1, b)
    if a.lanes == 1 or b.is_constant or a.dtype.itemsize == 8:
        quotient = a // divisor
    else:
        # CPUs divide vectors only of floats. In one this much wider, no quotient rounds to the next integer.
        wide, whole = (F64, a.dtype) if a.dtype.itemsize == 4 else (F32, I32)
        quotient = (a.to(wide) / divisor.to(wide)).to(whole).to(a.dtype)
    return traps.select(a * b, quotient), a - quotient * divisor


def _float_fmod(a: Value, b: Value, machine: Machine) -> Value:
    if not fuses_multiply_add(machine):
        return through_libm("fmod", a, b)
    dividend, divisor = absolute(a), absolute(b)
    quotient = a.code.intrinsic("trunc", dividend / divisor)
    # This is exact while the quotient is a whole number that is right or, by rounding, one too large.
    rest = a.code.intrinsic("fma", -quotient, divisor, dividend)
    rest = (dividend < divisor).select(dividend, (rest < 0.0).select(rest + divisor, rest))
    inexact = quotient > 1 / FORMATS[a.dtype].epsilon
    return unless_rare(times_sign(rest, a), inexact, lambda: through_libm("fmod", a, b))


def _float_floor_divide(a: Value, b: Value, machine: Machine) -> Value:
    """Goes by way of the remainder, as Python does: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10."""
    rest, plain = _float_fmod(a, b, machine), a / b
    nearly_whole = (a - rest) / b - _rounded_up(rest, b).to(a.dtype)
    below = a.code.intrinsic("floor", nearly_whole)
    whole = (nearly_whole - below > 0.5).select(below + 1.0, below)
    return b.eq(0.0).select(plain, copysign(whole, plain))

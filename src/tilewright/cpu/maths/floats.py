"""The small steps that every floating-point function is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from tilewright.coefficients import pieces
from tilewright.cpu.llvm.builder import Operand, Value
from tilewright.ir.dtypes import F32, F64, I32, I64, DType, unsigned_like


@dataclass(frozen=True)
class Format:
    """How a float is laid out. `integer` is the signed type of the same width."""

    integer: DType
    fraction_bits: int
    exponent_bits: int

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits


FORMATS = {F32: Format(I32, 23, 8), F64: Format(I64, 52, 11)}


def bits_of(x: Value) -> Value:
    return x.view(FORMATS[x.dtype].integer)


def absolute(x: Value) -> Value:
    return x.code.intrinsic("fabs", x)


def sqrt(x: Value) -> Value:
    return x.code.intrinsic("sqrt", x)


def copysign(magnitude: Operand, sign: Value) -> Value:
    return sign.code.intrinsic("copysign", magnitude, sign)


def signbit(x: Value) -> Value:
    return bits_of(x) < 0


def times_sign(x: Value, sign: Value) -> Value:
    """`x`, negated where the sign bit of `sign` is set. It is cheaper than `copysign`."""
    return (bits_of(x) ^ bits_of(copysign(0.0, sign))).view(x.dtype)


def is_nan(x: Value) -> Value:
    return x.ne(x)


def sort_key(x: Value) -> Value:
    """Flips every bit of a negative number, and the sign of any other. Adding 0 makes -0.0 positive."""
    bits, sign = bits_of(x + 0.0), 8 * x.dtype.itemsize - 1
    return is_nan(x).select(-1, bits ^ (bits >> sign | 1 << sign)).view(unsigned_like(x.dtype))


def at_least(x: Value, bound: float) -> Value:
    """NaN stays NaN. Written this way round, it is one instruction on x86."""
    return (x < bound).select(bound, x)


def at_most(x: Value, bound: float) -> Value:
    return (x > bound).select(bound, x)


def multiply_add(a: Value, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once on machines that can."""
    return a.code.intrinsic("fmuladd", a, b, c)


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Horner's rule, with the lowest power first."""
    total = x.code.value(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def odd_series(x: Value, square: Value, coefficients: Sequence[float]) -> Value:
    """x + x³ P(x²). Adding x last keeps the rounding errors of P small beside the result."""
    return multiply_add(x * square, polynomial(square, coefficients), x)


def nearest_integer(x: Value, factor: float = 1.0, offset: int = 0) -> tuple[Value, Value]:
    """x * factor rounded: as a float, and as an integer whose low bits hold that plus `offset`.

    Adding a number whose last place is 1 does the rounding, for products under a quarter of its size.
    """
    shifter = 1.5 * 2.0 ** FORMATS[x.dtype].fraction_bits + offset
    shifted = x + shifter if factor == 1 else multiply_add(x, factor, shifter)
    return shifted - shifter, bits_of(shifted)


def power_of_two(biased_exponent: Value, dtype: DType) -> Value:
    """The float with this exponent field. Higher bits of the integer fall off."""
    return (biased_exponent << FORMATS[dtype].fraction_bits).view(dtype)


def exponent_multiplier(constant: Fraction, dtype: DType) -> list[float]:
    """`constant` in two pieces, the first so short that its product with any exponent is exact."""
    layout = FORMATS[dtype]
    return pieces(constant, layout.fraction_bits - layout.exponent_bits, layout.fraction_bits + 1)


def minus_multiple(x: Value, count: Value, parts: Sequence[float]) -> Value:
    """x - count * sum(parts), largest part first so that little is lost when they cancel."""
    for part in parts:
        x = multiply_add(count, -part, x)
    return x


def unless_rare(usual: Value, rare: Value, handle: Callable[[], Value]) -> Value:
    """`usual`, but `handle()` in the lanes where `rare` is set. It runs only if there are any."""
    result = usual.code.variable(usual)
    with usual.code.when(rare.any(), likely=False):
        result.value = rare.select(handle(), usual)
    return result.value


def through_libm(name: str, *operands: Value) -> Value:
    """Calls the C library once for each lane, in a loop so that the code stays small."""
    code, dtype, lanes = operands[0].code, operands[0].dtype, operands[0].lanes
    name += "f" if dtype == F32 else ""
    if lanes == 1:
        return code.call(name, dtype, *operands)
    slots = [code.stack(dtype, lanes) for _ in operands]
    for slot, operand in zip(slots, operands, strict=True):
        slot.store(operand)
    with code.count(0, lanes) as lane:
        places = [slot.at(lane, dtype) for slot in slots]
        places[0].store(code.call(name, dtype, *(place.load(dtype) for place in places)))
    return slots[0].load(dtype, lanes)

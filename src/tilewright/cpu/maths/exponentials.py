"""Exponentials and hyperbolic functions. Each splits x into n ln(2) + r, with r near zero."""

import math

from tilewright import coefficients
from tilewright.coefficients import LN2
from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths.floats import (
    FORMATS,
    absolute,
    at_least,
    at_most,
    exponent_multiplier,
    minus_multiple,
    multiply_add,
    nearest_integer,
    odd_series,
    polynomial,
    power_of_two,
    times_sign,
)
from tilewright.ir.dtypes import DType

_LN2 = float(LN2)


def _reduce(x: Value, offset: int) -> tuple[Value, Value]:
    """r, and an integer whose low bits hold n + offset."""
    n, exponent = nearest_integer(x, 1 / _LN2, offset)
    return minus_multiple(x, n, exponent_multiplier(LN2, x.dtype)), exponent


def _saturating_exponent(dtype: DType) -> int:
    """An n for which 2ⁿ is well past overflow and 2⁻ⁿ well past the least denormal."""
    return FORMATS[dtype].bias + 2 * FORMATS[dtype].fraction_bits


def _clamp(x: Value, bound: float) -> Value:
    return at_most(at_least(x, -bound), bound)


def _scale(x: Value, twice_biased: Value) -> Value:
    """x * 2ⁿ, given n + 2 * bias. It takes two factors, since 2ⁿ itself may be out of range."""
    fraction_bits = FORMATS[x.dtype].fraction_bits
    first = (twice_biased << fraction_bits - 1) & (-1 << fraction_bits)
    second = (twice_biased << fraction_bits) - first
    return x * first.view(x.dtype) * second.view(x.dtype)


def _expm1_near_zero(r: Value) -> Value:
    return multiply_add(r * r, polynomial(r, coefficients.EXPM1[r.dtype]), r)


def exp(x: Value) -> Value:
    x = _clamp(x, _saturating_exponent(x.dtype) * _LN2)
    r, exponent = _reduce(x, 2 * FORMATS[x.dtype].bias)
    return _scale(polynomial(r, (1.0, *coefficients.EXP[x.dtype])), exponent)


def exp_of_non_positive(x: Value) -> Value:
    """`exp` in three quarters of the instructions, for x <= 0 or NaN, as in a softmax."""
    # With no overflow to allow for, one factor will do: it is too large and the polynomial too small.
    headroom = 2 * FORMATS[x.dtype].fraction_bits
    offset = FORMATS[x.dtype].bias + headroom
    r, exponent = _reduce(at_least(x, -offset * _LN2), offset)
    shrunk = [math.ldexp(c, -headroom) for c in (1.0, *coefficients.EXP[x.dtype])]
    return polynomial(r, shrunk) * power_of_two(exponent, x.dtype)


def exp2(x: Value) -> Value:
    x = _clamp(x, _saturating_exponent(x.dtype))
    n, exponent = nearest_integer(x, offset=2 * FORMATS[x.dtype].bias)
    in_base_two = [c * _LN2**power for power, c in enumerate((1.0, *coefficients.EXP[x.dtype]))]
    return _scale(polynomial(x - n, in_base_two), exponent)


def expm1(x: Value) -> Value:
    layout = FORMATS[x.dtype]
    # Working with half of the result keeps 2ⁿ finite just below the overflow.
    r, exponent = _reduce(at_most(at_least(x, -64.0), (layout.bias + 1.25) * _LN2), layout.bias - 1)
    half_scale = power_of_two(exponent, x.dtype)
    half = multiply_add(half_scale, _expm1_near_zero(r), half_scale - 0.5)
    return (absolute(x) < layout.least_normal * 2).select(x, half + half)


def exp_precisely(x: Value, tail: Value | None = None, doublings: int = 0) -> Value:
    """exp(x + tail) * 2 ** doublings within 1 ulp, for formulas that add errors of their own.

    `tail` is small, and `x` is no further from zero than where the result saturates.
    """
    r, exponent = _reduce(x, 2 * FORMATS[x.dtype].bias + doublings)
    return _scale(_expm1_near_zero(r if tail is None else r + tail) + 1.0, exponent)


def _half_exp(magnitude: Value) -> Value:
    """exp(magnitude) / 2, which overflows later than exp does."""
    return exp_precisely(at_most(magnitude, _saturating_exponent(magnitude.dtype) * _LN2), doublings=-1)


def cosh(x: Value) -> Value:
    half = _half_exp(absolute(x))
    return half + 0.25 / half


def sinh(x: Value) -> Value:
    magnitude = absolute(x)
    half = _half_exp(magnitude)
    near_zero = odd_series(magnitude, x * x, coefficients.SINH[x.dtype])
    return times_sign((magnitude < 1.0).select(near_zero, half - 0.25 / half), x)


def tanh(x: Value) -> Value:
    rounds_to_one = (FORMATS[x.dtype].fraction_bits + 5) * _LN2 / 2
    return times_sign(tanh_of_moderate(at_most(absolute(x), rounds_to_one)), x)


def tanh_of_moderate(x: Value) -> Value:
    """tanh for 0 <= x < 40.

    With x = n ln(2) / 2 + r and c = r coth(r), exp(2 x) is 2ⁿ (c + r) / (c - r). So tanh(x) is
    u / (u + c - r), where u = (2ⁿ - 1) (c + r) / 2 + r. Little cancels, and c needs few terms.
    """
    n, exponent = nearest_integer(x, 2 / _LN2, FORMATS[x.dtype].bias - 1)
    # One piece of ln(2) is enough: tanh flattens faster than the error grows.
    r = multiply_add(n, -_LN2 / 2, x)
    c = polynomial(r * r, (1.0, *coefficients.COTH[x.dtype]))
    numerator = multiply_add(power_of_two(exponent, x.dtype) - 0.5, c + r, r)
    return numerator / (numerator + (c - r))

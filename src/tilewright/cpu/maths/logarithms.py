"""Logarithms and inverse hyperbolic functions. Each splits x into 2ᵉ (1 + f), with f near zero."""

import math

from tilewright import coefficients
from tilewright.coefficients import LN2, LN10
from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths.floats import (
    FORMATS,
    absolute,
    bits_of,
    exponent_multiplier,
    multiply_add,
    polynomial,
    sqrt,
    times_sign,
)
from tilewright.ir.dtypes import I32


def _split_normal(x: Value) -> tuple[Value, Value]:
    layout = FORMATS[x.dtype]
    root_half = int(x.dtype.type(math.sqrt(0.5)).view(layout.integer))
    distance = bits_of(x) - root_half
    mantissa = (distance & (1 << layout.fraction_bits) - 1) + root_half
    # Few machines convert vectors of int64.
    exponent = (distance >> layout.fraction_bits).to(I32).to(x.dtype)
    return exponent, mantissa.view(x.dtype) - 1.0


def _is_unusual(x: Value) -> Value:
    """Whether `x` is anything but a positive normal number."""
    # Adding one to the exponent field carries infinity and NaN into the sign, so one comparison tells.
    step = 1 << FORMATS[x.dtype].fraction_bits
    return bits_of(x) + step < 2 * step


def split(x: Value) -> tuple[Value, Value]:
    """e and f, with √½ <= 1 + f < √2. Where the logarithm isn't finite, e is that logarithm."""
    code, layout = x.code, FORMATS[x.dtype]
    exponent, fraction = map(code.variable, _split_normal(x))
    with code.when(_is_unusual(x).any(), likely=False):
        denormal = x < layout.least_normal
        e, fraction.value = _split_normal(denormal.select(x * (1 / layout.epsilon), x))
        e = denormal.select(e - layout.fraction_bits, e)
        e = (x < math.inf).select(e, x)
        exponent.value = x.eq(0.0).select(-math.inf, (x < 0.0).select(math.nan, e))
    return exponent.value, fraction.value


def _series(f: Value) -> tuple[Value, Value]:
    """s and t such that log(1 + f) = f + s t: it is 2 artanh(s) for s = f / (2 + f), and 2 s = f - s f."""
    s = f / (f + 2.0)
    return s, polynomial(s * s, (-f, *coefficients.LOG[f.dtype]))


def log(x: Value) -> Value:
    exponent, f = split(x)
    return multiply_add(exponent, float(LN2), multiply_add(*_series(f), f))


def log2(x: Value) -> Value:
    exponent, f = split(x)
    return multiply_add(multiply_add(*_series(f), f), float(1 / LN2), exponent)


def log10(x: Value) -> Value:
    """Careful enough that powers of ten give whole numbers."""
    exponent, f = split(x)
    high, low = exponent_multiplier(LN2 / LN10, x.dtype)
    rest = multiply_add(multiply_add(*_series(f), f), float(1 / LN10), exponent * low)
    return (absolute(exponent) < math.inf).select(multiply_add(exponent, high, rest), exponent)


def log1p(x: Value) -> Value:
    rounded = x + 1.0
    exponent, f = split(rounded)
    # What rounding lost, times the logarithm's slope.
    correction = (x - (rounded - 1.0)) / rounded
    result = multiply_add(exponent, float(LN2), multiply_add(*_series(f), correction) + f)
    return x.eq(0.0).select(x, (absolute(exponent) < math.inf).select(result, exponent))


def _log1p_or_log_of_twice(usual: Value, x: Value) -> Value:
    """log1p(usual), but log(2 x) where x is so large that the two agree and x² might overflow."""
    large = x > 1 / FORMATS[x.dtype].epsilon
    logarithm = log1p(large.select(x - 1.0, usual))
    return large.select(logarithm + float(LN2), logarithm)


def arcsinh(x: Value) -> Value:
    magnitude, square = absolute(x), x * x
    excess = magnitude + square / (sqrt(square + 1.0) + 1.0)
    return times_sign(_log1p_or_log_of_twice(excess, magnitude), x)


def arccosh(x: Value) -> Value:
    t = (x < 1.0).select(math.nan, x - 1.0)
    return _log1p_or_log_of_twice(t + sqrt(multiply_add(t, t, t + t)), x)


def arctanh(x: Value) -> Value:
    magnitude = absolute(x)
    return times_sign(log1p((magnitude + magnitude) / (1.0 - magnitude)) * 0.5, x)

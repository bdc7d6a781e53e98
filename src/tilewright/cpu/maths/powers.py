"""Powers and roots."""

import math

from tilewright import coefficients
from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths import exponentials, logarithms
from tilewright.cpu.maths.floats import (
    FORMATS,
    absolute,
    at_least,
    at_most,
    is_nan,
    multiply_add,
    nearest_integer,
    polynomial,
    power_of_two,
    sqrt,
    through_libm,
    times_sign,
    unless_rare,
)
from tilewright.ir.dtypes import F32, F64

LARGEST_WHOLE_EXPONENT = 32


def power(x: Value, y: Value) -> Value:
    if (known := y.number) is not None and known in range(2, LARGEST_WHOLE_EXPONENT + 1):
        return _whole_power(x, int(known))
    if x.dtype == F64:
        # There is no wider type to hold the logarithm in.
        return through_libm("pow", x, y)
    usual = _power_of_magnitude(absolute(x), y)
    return unless_rare(usual, ~(x > 0.0) | is_nan(usual), lambda: _special_power(x, y, usual))


def _whole_power(x: Value, exponent: int) -> Value:
    """By squaring. The products' rounding errors would multiply too, so they are carried along."""

    def times(left: Value, right: Value, carried: Value) -> tuple[Value, Value]:
        product = left * right
        return product, x.code.intrinsic("fma", left, right, -product) + carried

    value, error = x, x.code.constant(0.0, x.dtype, x.lanes)
    for digit in f"{exponent:b}"[1:]:
        value, error = times(value, value, (value + value) * error)
        if digit == "1":
            value, error = times(value, x, error * x)
    # A zero keeps its sign, and an infinity has no error.
    return (absolute(error) < absolute(value)).select(value + error, value)


def _power_of_magnitude(x: Value, y: Value) -> Value:
    """exp2(y log2(x)) for float32. The product's error is magnified, so the work is in float64."""
    exponent, f = (part.to(F64) for part in logarithms.split(x))
    s = f / (f + 2.0)
    product = y.to(F64) * multiply_add(s, polynomial(s * s, coefficients.POWER_LOG2), exponent)
    product = at_most(at_least(product, -200.0), 200.0)
    n, biased = nearest_integer(product, offset=FORMATS[F64].bias)
    return (polynomial(product - n, (1.0, *coefficients.POWER_EXP2)) * power_of_two(biased, F64)).to(F32)


def _special_power(x: Value, y: Value, of_magnitude: Value) -> Value:
    """C's rules for negative bases, and for products such as 0 * inf that made a NaN."""

    def is_whole(value: Value) -> Value:
        return value.code.intrinsic("trunc", value).eq(value)

    result = (y.eq(0.0) | x.eq(1.0) | x.eq(-1.0)).select(1.0, of_magnitude)
    result = is_whole(y * 0.5).select(result, is_whole(y).select(times_sign(result, x), result))
    return ((x < 0.0) & (x > -math.inf) & ~is_whole(y)).select(math.nan, result)


def cbrt(x: Value) -> Value:
    magnitude = absolute(x)
    guess = exponentials.exp2(logarithms.log2(magnitude) * (1 / 3))
    # One step of Newton's method squares the guess's error. It gives NaN for zero and infinity.
    root = multiply_add(magnitude / (guess * guess) - guess, 1 / 3, guess)
    return is_nan(root).select(x, times_sign(root, x))


def hypot(x: Value, y: Value) -> Value:
    x, y = absolute(x), absolute(y)
    # Scaling by a power of two is exact, and keeps the squares in range.
    bias, total = FORMATS[x.dtype].bias, x + y
    far, step = 2.0 ** (bias // 3), 2.0 ** (bias * 3 // 4)
    one = x.code.constant(1.0, x.dtype, x.lanes)
    scale = (total > far).select(1 / step, (total < 1 / far).select(step, one))
    a, b = x * scale, y * scale
    return (x.eq(math.inf) | y.eq(math.inf)).select(math.inf, sqrt(multiply_add(a, a, b * b)) / scale)

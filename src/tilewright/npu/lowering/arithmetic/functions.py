"""The float32 functions that the vector unit lacks, from its exp, log, sqrt and rounding."""

import math

from tilewright import coefficients
from tilewright.ir.dtypes import F32
from tilewright.npu.lowering.arithmetic.terms import Term, call, odd_series, polynomial, where, with_sign

LN2 = math.log(2)
# x coth(x), in powers of x².
COTH = (1.0, 1 / 3, -1 / 45, 2 / 945, -1 / 4725)
# From here on, 1 is nothing beside x².
HUGE = 2.0**23


def exp(x: Term) -> Term:
    return call("exp", x)


def log(x: Term) -> Term:
    return call("log", x)


def sqrt(x: Term) -> Term:
    return call("sqrt", x)


def rint(x: Term) -> Term:
    return call("rint", x)


def _whole_power(base: float, count: Term, bits: int) -> Term:
    """base ** count for a whole count below 2 ** bits: exact wherever float32 can hold it."""
    result: Term | float = 1.0
    for bit in reversed(range(bits)):
        is_set = count >= 1 << bit
        result = where(is_set, result * base ** (1 << bit), result)
        count = where(is_set, count - (1 << bit), count)
    assert isinstance(result, Term)
    return result


def _scaled(x: Term, doublings: Term) -> Term:
    """x * 2 ** doublings, in two steps since the factor itself may be out of range."""
    half = call("floor", abs(doublings) * 0.5)
    first = _whole_power(2.0, half, 7)
    second = first * (abs(doublings) - half * 2.0 + 1.0)
    return where(doublings < 0, x / first / second, x * first * second)


def exp2(x: Term) -> Term:
    x = x.at_least(-200).at_most(200)
    return _scaled(exp((x - rint(x)) * LN2), rint(x))


def expm1(x: Term) -> Term:
    twice_of_half = x * polynomial(x * 0.5, (1.0, *coefficients.EXPM1[F32]))
    return where(abs(x) < LN2, twice_of_half * (twice_of_half * 0.25 + 1.0), exp(x) - 1.0)


def log2(x: Term) -> Term:
    """Powers of two give whole numbers."""
    whole = rint(log(x) * (1 / LN2))
    return where(abs(whole) < math.inf, log(_scaled(x, -whole)) * (1 / LN2) + whole, whole)


def log10(x: Term) -> Term:
    """So do the powers of ten that float32 holds exactly."""
    rough = log(x) * (1 / math.log(10))
    return where(_whole_power(10.0, rint(rough), 4).equals(x), rint(rough), rough)


def log1p(x: Term) -> Term:
    """The logarithm of the rounded sum, corrected by what rounding lost."""
    rounded = x + 1.0
    corrected = log(rounded) * (x / (rounded - 1.0))
    return where(rounded.equals(1) | x.equals(math.inf), x, corrected)


def tanh(x: Term) -> Term:
    near_zero = x / polynomial(x * x, COTH)
    return where(abs(x) < 0.55, near_zero, 1.0 - 2.0 / (exp(x + x) + 1.0))


def _half_exp(magnitude: Term) -> Term:
    """exp(magnitude) / 2, which overflows later than exp does."""
    root = exp(magnitude * 0.5)
    return where(magnitude < 88, exp(magnitude) * 0.5, root * 0.5 * root)


def cosh(x: Term) -> Term:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def sinh(x: Term) -> Term:
    half = _half_exp(abs(x))
    return where(abs(x) < 1, odd_series(x, coefficients.SINH[F32]), with_sign(half - 0.25 / half, x))


def arcsinh(x: Term) -> Term:
    excess = abs(x) + x * x / (sqrt(x * x + 1.0) + 1.0)
    return with_sign(where(abs(x) > HUGE, log(abs(x)) + LN2, log1p(excess)), x)


def arccosh(x: Term) -> Term:
    above = where(x < 1, math.nan, x - 1.0)
    return where(x > HUGE, log(x) + LN2, log1p(above + sqrt(above * (above + 2.0))))


def arctanh(x: Term) -> Term:
    return with_sign(log1p(abs(x) * 2.0 / (1.0 - abs(x))) * 0.5, x)


def _erf_near_zero(x: Term) -> Term:
    return x * polynomial(x * x, coefficients.ERF_NEAR_ZERO[F32]) + x


def _erfc_tail(x: Term) -> Term:
    """For x >= ½. exp would magnify the rounding of x², so a short part of x is squared exactly."""
    x = x.at_most(10.1)
    short = rint(x * 256.0) * (1 / 256)
    gaussian = exp(-short * short) * exp((short - x) * (short + x))
    return gaussian * ((polynomial((x - 3.0) / (x + 3.0), coefficients.ERFC[F32]) + 1.0) / (x * 2.0 + 1.0))


def erf(x: Term) -> Term:
    x = x.at_least(-4).at_most(4)
    return tanh(x * polynomial(x * x, coefficients.ERF_THROUGH_TANH) + x)


def erfc(x: Term) -> Term:
    tail = _erfc_tail(abs(x))
    return where(abs(x) < 0.5, 1.0 - _erf_near_zero(x), where(x < 0, 2.0 - tail, tail))


def cbrt(x: Term) -> Term:
    guess = exp(log(abs(x)) * (1 / 3))
    root = (abs(x) / (guess * guess) - guess) * (1 / 3) + guess
    return where(root.is_nan, x, with_sign(root, x))


def hypot(x: Term, y: Term) -> Term:
    x, y = abs(x), abs(y)
    scale = where(x + y > 2.0**42, 2.0**-95, where(x + y < 2.0**-42, 2.0**95, 1.0))
    length = sqrt(x * scale * (x * scale) + y * scale * (y * scale)) / scale
    return where(x.equals(math.inf) | y.equals(math.inf), math.inf, length)


def power(x: Term, y: Term) -> Term:
    """C's rules for negative bases, and for the products 0 * inf. Small whole powers multiply out."""
    magnitude, is_whole = abs(x), rint(y).equals(y)
    product, square, count = where(y.is_nan, y, 1.0), magnitude, abs(y)
    for _ in range(6):
        half = call("floor", count * 0.5)
        product, square, count = where(half * 2.0 < count, product * square, product), square * square, half
    multiplied = is_whole & (abs(y) < 64) & (product < 1e38) & (product > 1e-37)
    result = where(multiplied, where(y < 0, 1.0 / product, product), exp(y * log(magnitude)))
    result = where(x.equals(1) | (x.equals(-1) & is_whole), 1.0, result)
    result = where(is_whole & ~rint(y * 0.5).equals(y * 0.5), with_sign(result, x), result)
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, result)

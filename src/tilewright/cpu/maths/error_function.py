"""The error function and its complement."""

from tilewright import coefficients
from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths.exponentials import exp_precisely, tanh_of_moderate
from tilewright.cpu.maths.floats import (
    FORMATS,
    absolute,
    at_most,
    bits_of,
    multiply_add,
    polynomial,
    times_sign,
)
from tilewright.ir.dtypes import F32, F64

_ERFC_VANISHES = {F32: 10.1, F64: 27.3}


def erf(x: Value) -> Value:
    if x.dtype == F32:
        # One formula serves the whole range, which halves the work. float64 would need too many terms.
        magnitude = at_most(absolute(x), 4.0)
        stretch = polynomial(magnitude * magnitude, coefficients.ERF_THROUGH_TANH)
        return times_sign(tanh_of_moderate(multiply_add(magnitude, stretch, magnitude)), x)
    magnitude = absolute(x)
    return (magnitude < 0.5).select(_near_zero(x), times_sign(1.0 - _tail(magnitude), x))


def erfc(x: Value) -> Value:
    magnitude = absolute(x)
    tail = _tail(magnitude)
    return (magnitude < 0.5).select(1.0 - _near_zero(x), (x < 0.0).select(2.0 - tail, tail))


def _near_zero(x: Value) -> Value:
    return multiply_add(x, polynomial(x * x, coefficients.ERF_NEAR_ZERO[x.dtype]), x)


def _tail(x: Value) -> Value:
    """erfc for x >= ½: exp(-x²) / (1 + 2 x), times a factor that stays near 1."""
    x = at_most(x, _ERFC_VANISHES[x.dtype])
    # exp would magnify the rounding of x², so square exactly the upper half of x's bits.
    high = (bits_of(x) & -1 << FORMATS[x.dtype].fraction_bits // 2 + 1).view(x.dtype)
    gaussian = exp_precisely(-high * high, (high - x) * (high + x))
    excess = polynomial((x - 3.0) / (x + 3.0), coefficients.ERFC[x.dtype])
    return multiply_add(gaussian, excess, gaussian) / multiply_add(x, 2.0, 1.0)

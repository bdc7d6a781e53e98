"""Trigonometric functions and their inverses."""

import math
from collections.abc import Callable

from tilewright import coefficients
from tilewright.coefficients import PI, pieces
from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths.floats import (
    FORMATS,
    absolute,
    minus_multiple,
    multiply_add,
    nearest_integer,
    odd_series,
    polynomial,
    signbit,
    sqrt,
    through_libm,
    times_sign,
    unless_rare,
)
from tilewright.cpu.maths.support import fuses_multiply_add
from tilewright.machine import Machine


def _periodic(name: str, x: Value, machine: Machine, finish: Callable[[Value, Value, Value], Value]) -> Value:
    """Splits |x| into n π / 2 + r, and gives `finish(sin(r), cos(r), n)`. Huge arguments go to libm."""
    precision = FORMATS[x.dtype].fraction_bits + 1
    if fuses_multiply_add(machine):
        count_bits, widths = precision - 6, [precision] * 3
    else:
        # The pieces of π / 2 must be short, for their products with n to be exact.
        count_bits = precision // 3
        widths = [precision - count_bits] * 3 + [precision]
    magnitude = absolute(x)
    n, quadrant = nearest_integer(magnitude, 2 / math.pi)
    r = minus_multiple(magnitude, n, pieces(PI / 2, *widths))
    square = r * r
    sine = odd_series(r, square, coefficients.SIN[x.dtype])
    cosine = polynomial(square, (1.0, *coefficients.COS[x.dtype]))
    huge = magnitude > 2.0 ** min(count_bits, 30)
    return unless_rare(finish(sine, cosine, quadrant), huge, lambda: through_libm(name, x))


def _as_sign(quadrant: Value, bit: int) -> Value:
    """Moves one bit of the quadrant to where a float has its sign."""
    return quadrant << 8 * quadrant.dtype.itemsize - 1 - bit


def _sine_in(sine: Value, cosine: Value, quadrant: Value) -> Value:
    chosen = (_as_sign(quadrant, 0) < 0).select(cosine, sine)
    return times_sign(chosen, _as_sign(quadrant, 1).view(sine.dtype))


def sin(x: Value, machine: Machine) -> Value:
    return _periodic("sin", x, machine, lambda s, c, quadrant: times_sign(_sine_in(s, c, quadrant), x))


def cos(x: Value, machine: Machine) -> Value:
    return _periodic("cos", x, machine, lambda s, c, quadrant: _sine_in(s, c, quadrant + 1))


def tan(x: Value, machine: Machine) -> Value:
    def finish(sine: Value, cosine: Value, quadrant: Value) -> Value:
        odd = _as_sign(quadrant, 0) < 0
        return times_sign(odd.select(-cosine, sine) / odd.select(sine, cosine), x)

    return _periodic("tan", x, machine, finish)


def _reduced_arcsin(x: Value) -> tuple[Value, Value]:
    """Whether |x| > ½; and arccos(|x|) / 2 if so, or else arcsin(|x|)."""
    magnitude = absolute(x)
    steep = magnitude > 0.5
    square = steep.select(multiply_add(magnitude, -0.5, 0.5), x * x)
    return steep, odd_series(steep.select(sqrt(square), magnitude), square, coefficients.ARCSIN[x.dtype])


def arcsin(x: Value) -> Value:
    steep, angle = _reduced_arcsin(x)
    return times_sign(steep.select(multiply_add(angle, -2.0, math.pi / 2), angle), x)


def arccos(x: Value) -> Value:
    steep, angle = _reduced_arcsin(x)
    twice = angle + angle
    return steep.select((x < 0.0).select(math.pi - twice, twice), math.pi / 2 - times_sign(angle, x))


def _first_quadrant_angle(rise: Value, run: Value) -> Value:
    steep = rise > run
    slope = steep.select(run, rise) / steep.select(rise, run)
    angle = odd_series(slope, slope * slope, coefficients.ARCTAN[rise.dtype])
    return steep.select(math.pi / 2 - angle, angle)


def arctan(x: Value) -> Value:
    return times_sign(_first_quadrant_angle(absolute(x), x.code.constant(1.0, x.dtype, x.lanes)), x)


def arctan2(y: Value, x: Value) -> Value:
    rise, run = absolute(y), absolute(x)
    # Two zeros or two infinities have no quotient.
    on_diagonal = rise.eq(0.0).select(rise, math.pi / 4)
    angle = rise.eq(run).select(on_diagonal, _first_quadrant_angle(rise, run))
    return times_sign(signbit(x).select(math.pi - angle, angle), y)

"""Trigonometric functions and their inverses, in float32."""

import math
from fractions import Fraction

from tilewright import coefficients
from tilewright.coefficients import PI, pieces
from tilewright.ir.dtypes import F32
from tilewright.npu.lowering.arithmetic.functions import rint, sqrt
from tilewright.npu.lowering.arithmetic.terms import Term, call, odd_series, polynomial, where, with_sign

# Two factors of this many bits have an exact product.
HALF_BITS = 12
# Up to here, multiples of π / 2 can be subtracted piece by piece.
MODERATE = 4096.0


def _quarter_turns(x: Term) -> tuple[Term, Term]:
    """x / (π / 2) for any large x, less some whole turns: a whole number, and the rest.

    Each half of x times each short piece of 2 / π is exact, and so is dropping that product's whole turns.
    """
    x = x * 2.0**-64
    spread = x * (2.0**HALF_BITS + 1)
    high = spread - (spread - x)
    whole = rest = x * 0.0
    for piece in pieces(Fraction(2**62) * 2 / PI, *[HALF_BITS - 1] * 14):
        for half in (high, x - high):
            turns = half * piece
            quarters = (turns - rint(turns)) * 4.0
            rest = rest + (quarters - rint(quarters))
            whole, rest = whole + rint(quarters) + rint(rest), rest - rint(rest)
    return whole, rest


def _reduced(x: Term) -> tuple[Term, Term, Term]:
    """Splits |x| into n π / 2 + r, and gives sin(r), cos(r) and n."""
    rest = abs(x)
    count = rint(rest * (2 / math.pi))
    for piece in pieces(PI / 2, HALF_BITS, HALF_BITS, HALF_BITS, 2 * HALF_BITS):
        rest = rest - count * piece
    whole, fraction = _quarter_turns(abs(x))
    moderate = abs(x) < MODERATE
    rest, count = where(moderate, rest, fraction * (math.pi / 2)), where(moderate, count, whole)
    cosine = polynomial(rest * rest, (1.0, *coefficients.COS[F32]))
    return odd_series(rest, coefficients.SIN[F32]), cosine, count


def _is_odd(count: Term) -> Term:
    return call("floor", count * 0.5) < count * 0.5


def _sine_in(sine: Term, cosine: Term, quadrant: Term) -> Term:
    chosen = where(_is_odd(quadrant), cosine, sine)
    return where(_is_odd(call("floor", quadrant * 0.5)), -chosen, chosen)


def sin(x: Term) -> Term:
    return with_sign(_sine_in(*_reduced(x)), x)


def cos(x: Term) -> Term:
    sine, cosine, quadrant = _reduced(x)
    return _sine_in(sine, cosine, quadrant + 1.0)


def tan(x: Term) -> Term:
    sine, cosine, quadrant = _reduced(x)
    return with_sign(where(_is_odd(quadrant), -cosine / sine, sine / cosine), x)


def arctan2(y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    angle = odd_series(rise.at_most(run) / rise.at_least(run), coefficients.ARCTAN[F32])
    angle = where(rise > run, math.pi / 2 - angle, angle)
    # Two zeros or two infinities have no quotient.
    angle = where(rise.equals(run), where(rise.equals(0), 0.0, math.pi / 4), angle)
    return with_sign(where(call("signbit", x), math.pi - angle, angle), y)


def arctan(x: Term) -> Term:
    steep = abs(x) > 1
    angle = odd_series(where(steep, 1.0 / abs(x), abs(x)), coefficients.ARCTAN[F32])
    return with_sign(where(steep, math.pi / 2 - angle, angle), x)


def arcsin(x: Term) -> Term:
    return arctan(x / sqrt((1.0 - x) * (1.0 + x)))


def arccos(x: Term) -> Term:
    return arctan(sqrt((1.0 - x) / (1.0 + x))) * 2.0

"""Functions of a float's binary exponent. They work in float64, where scaling by a power of two is exact."""

import math

from tilewright.composites import elementwise as el
from tilewright.composites.arithmetic import isfinite, isinf, isnan
from tilewright.ir.dtypes import F16, F64, I32, DType, float_format
from tilewright.ir.tensor import Node

# Scaling by more than this takes every float64 to zero or to infinity.
WIDEST_SHIFT = 2200


def _scaled(x: Node, shift: Node) -> Node:
    """`x * 2**shift` in three steps, because one power of two may be out of range."""
    shift = el.minimum(el.maximum(shift, -WIDEST_SHIFT), WIDEST_SHIFT)
    # The largest step goes last, so that a subnormal result is rounded only once.
    last = el.minimum(el.maximum(shift, -1000), 1000)
    middle = el.apply("trunc", el.multiply(el.subtract(shift, last), 0.5))
    for step in (el.subtract(el.subtract(shift, last), middle), middle, last):
        x = el.multiply(x, el.apply("exp2", step))
    return x


def _exponent(x: Node) -> Node:
    """The `e` that puts `abs(x) / 2**e` in [0.5, 1), or 0 where there is none."""
    magnitude = el.where(el.both(isfinite(x), el.not_equal(x, 0)), el.absolute(x), 0.5)
    nearest = el.apply("rint", el.apply("log2", magnitude))
    return el.add(nearest, el.cast(el.less_equal(1, _scaled(magnitude, el.negative(nearest))), F64))


def ldexp(x: Node, shift: Node) -> Node:
    return el.cast(_scaled(el.cast(x, F64), el.cast(shift, F64)), x.dtype)


def frexp(x: Node) -> tuple[Node, Node]:
    exponent = _exponent(el.cast(x, F64))
    return ldexp(x, el.negative(exponent)), el.cast(exponent, I32)


def _gap(x: Node, dtype: DType, outwards: Node) -> Node:
    """The distance from a finite `x` to the next value of `dtype`, away from zero or towards it."""
    info = float_format(dtype)
    # Just below a power of two the values lie twice as close.
    exponent = _exponent(x)
    at_edge = el.equal(el.absolute(_scaled(x, el.negative(exponent))), 0.5)
    exponent = el.subtract(exponent, el.cast(el.both(at_edge, el.invert(outwards)), F64))
    gap = _scaled(el.as_node(2.0 ** -(info.nmant + 1), F64), exponent)
    return el.maximum(el.where(el.equal(x, 0), 0, gap), float(info.smallest_subnormal))


def nextafter(start: Node, goal: Node) -> Node:
    x, y = el.cast(start, F64), el.cast(goal, F64)
    upwards = el.less(x, y)
    gap = _gap(x, start.dtype, el.equal(upwards, el.less(0, x)))
    moved = el.add(x, el.where(upwards, gap, el.negative(gap)))
    moved = el.where(isinf(x), float(float_format(start.dtype).max), moved)
    moved = el.copysign(moved, el.where(el.equal(x, 0), y, x))
    return el.cast(
        el.where(el.either(el.equal(x, y), isnan(y)), y, el.where(isnan(x), x, moved)), start.dtype
    )


def spacing(x: Node) -> Node:
    """NumPy measures away from zero, but upwards for float16."""
    goal = el.as_node(math.inf, x.dtype)
    if x.dtype != F16:
        goal = el.where(el.less(x, 0), -math.inf, goal)
    return el.where(isinf(x), math.nan, el.subtract(nextafter(x, goal), x))

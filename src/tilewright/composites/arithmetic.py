"""Element-wise functions that have no operator of their own, or none for some dtypes. They follow NumPy."""

import math

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites.checks import checked
from tilewright.composites.constants import uniform_value
from tilewright.composites.ranges import integer_bounds
from tilewright.composites.views import broadcast_shape, broadcast_to
from tilewright.ir import dtypes
from tilewright.ir.dtypes import BOOL, U8, U64, DType
from tilewright.ir.tensor import Full, Map, Node

# Each multiplication adds half an ulp, and the later ones double what came before.
LARGEST_MULTIPLIED_POWER = 4


def astype(x: Node, dtype: DType) -> Node:
    """A cast that the user asked for: it rounds a 16-bit float, even one of that dtype already."""
    return Map("cast", (x,), dtype) if dtypes.computed_as(dtype) != dtype else el.cast(x, dtype)


def isnan(x: Node) -> Node:
    return el.not_equal(x, x) if dtypes.is_float(x.dtype) else Full(False, x.shape, BOOL)


def isinf(x: Node) -> Node:
    return el.equal(el.absolute(x), math.inf) if dtypes.is_float(x.dtype) else Full(False, x.shape, BOOL)


def isfinite(x: Node) -> Node:
    return el.less(el.absolute(x), math.inf) if dtypes.is_float(x.dtype) else Full(True, x.shape, BOOL)


def compare(operator: str, left: Node, right: Node) -> Node:
    """Also compares int64 with uint64, which no one dtype holds."""
    if left.dtype == right.dtype:
        return el.apply(operator, left, right)
    signed_is_left = left.dtype.kind == "i"
    if_negative = operator == "not_equal" or (operator != "equal" and signed_is_left)
    unsigned = el.apply(operator, el.cast(left, U64), el.cast(right, U64))
    return el.where(el.less(left if signed_is_left else right, 0), if_negative, unsigned)


def absolute(x: Node) -> Node:
    return x if x.dtype.kind in "bu" else el.absolute(x)


def sign(x: Node) -> Node:
    if not dtypes.is_float(x.dtype):
        return el.minimum(x if x.dtype.kind == "u" else el.maximum(x, -1), 1)
    return el.where(el.less(0, el.absolute(x)), el.copysign(1, x), el.absolute(x))


def square(x: Node) -> Node:
    return el.multiply(x, x)


def reciprocal(x: Node) -> Node:
    return el.divide(1, x) if dtypes.is_float(x.dtype) else el.where(el.equal(absolute(x), 1), x, 0)


def power(base: Node, exponent: Node) -> Node:
    known, shape = uniform_value(exponent), broadcast_shape(base.shape, exponent.shape)
    if not dtypes.is_float(base.dtype):
        if known is not None and known >= 0:
            return broadcast_to(_repeated_product(base, int(known)), shape)
        if integer_bounds(exponent)[0] < 0:
            exponent = broadcast_to(exponent, shape)
            message = "Integers to negative integer powers are not allowed."
            exponent = checked(exponent, el.less_equal(0, exponent), ValueError, message)
    elif known is not None and (cheap := _cheap_power(base, known)) is not None:
        return broadcast_to(cheap, shape)
    return el.apply("power", base, exponent)


def _cheap_power(x: Node, exponent: float) -> Node | None:
    if exponent == 0.5:
        return el.sqrt(x)
    if exponent in (-1.5, -0.5, 1.5):
        # Unlike sqrt, a power takes -0.0 and -inf for their magnitudes.
        root = el.absolute(el.sqrt(el.where(el.equal(x, -math.inf), math.inf, x)))
        if exponent == 1.5:
            return el.multiply(el.absolute(x), root)
        return el.divide(1 if exponent == -0.5 else el.absolute(reciprocal(x)), root)
    if exponent in range(-2, LARGEST_MULTIPLIED_POWER + 1):
        return _repeated_product(x if exponent >= 0 else reciprocal(x), abs(int(exponent)))
    return None


def _repeated_product(x: Node, count: int) -> Node:
    if count <= 1:
        return x if count else Full(1, x.shape, x.dtype)
    even = square(_repeated_product(x, count // 2))
    return el.multiply(even, x) if count % 2 else even


def ignoring_nan(operator: str, left: Node, right: Node) -> Node:
    """The maximum or minimum, which is NaN only where both operands are."""
    plain = el.apply(operator, left, right)
    if not dtypes.is_float(left.dtype):
        return plain
    return el.where(isnan(left), right, el.where(isnan(right), left, plain))


def heaviside(x: Node, at_zero: Node) -> Node:
    return el.where(el.equal(x, 0), at_zero, el.maximum(sign(x), 0))


def logaddexp(left: Node, right: Node, base: float = math.e) -> Node:
    # Equal infinities have no difference.
    gap = el.where(el.equal(left, right), 0, el.negative(el.absolute(el.subtract(left, right))))
    if base == math.e:
        return el.add(el.maximum(left, right), el.log1p(el.exp(gap)))
    excess = el.log1p(el.apply("exp2", el.multiply(gap, math.log2(base))))
    return el.add(el.maximum(left, right), el.multiply(excess, 1 / math.log(base)))


def modf(x: Node) -> tuple[Node, Node]:
    whole = el.apply("trunc", x)
    return el.copysign(el.where(isinf(x), 0, el.subtract(x, whole)), x), whole


def _magnitude(x: Node) -> Node:
    """Unsigned, so that the most negative integer has one."""
    return el.cast(absolute(x), np.dtype(f"u{x.dtype.itemsize}"))


def gcd(left: Node, right: Node) -> Node:
    a, b = _magnitude(left), _magnitude(right)
    # Euclid is slowest on Fibonacci numbers, which gain 0.69 bits a step. A remainder by zero is zero,
    # so once b is zero it stays so.
    for _ in range(math.ceil(8 * left.dtype.itemsize / 0.69) + 1):
        a, b = el.where(el.equal(b, 0), a, b), el.apply("remainder", a, b)
    return el.cast(a, left.dtype)


def lcm(left: Node, right: Node) -> Node:
    share = el.apply("floor_divide", _magnitude(left), _magnitude(gcd(left, right)))
    return el.cast(el.multiply(share, _magnitude(right)), left.dtype)


def bitwise_count(x: Node) -> Node:
    counts, bits, width = _magnitude(x), 8 * x.dtype.itemsize, 1
    while width < bits:
        alternate_fields = (2**bits - 1) // (2**width + 1)
        upper = el.apply("right_shift", counts, width)
        counts = el.add(el.both(counts, alternate_fields), el.both(upper, alternate_fields))
        width *= 2
    return el.cast(counts, U8)

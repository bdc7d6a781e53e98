"""Reductions and scans. A `mask` leaves out the elements where it is false."""

import math
from collections.abc import Sequence

from tilewright.composites import elementwise as el
from tilewright.composites import guards
from tilewright.composites.arithmetic import isfinite, isnan, square
from tilewright.composites.views import broadcast_to, expand_dims
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.operators import identity
from tilewright.ir.tensor import Node, Reduce


def reduce(reducer: str, x: Node, axes: Sequence[int], mask: Node | None = None) -> Node:
    if mask is not None:
        x = el.where(broadcast_to(mask, x.shape), x, identity(reducer, x.dtype))
    return Reduce(reducer, x, tuple(sorted(axes))) if axes else x


def _count(x: Node, axes: Sequence[int], mask: Node | None, less: float = 0) -> el.Operand:
    """How many elements each result combines, less some, as a divisor for `x`."""
    count = sym.product(x.shape[axis] for axis in axes)
    if mask is None and isinstance(count, int):
        return max(count - less, 0)
    # A 16-bit float can't hold a count, so the division happens in the type that it is computed as.
    wide = dtypes.computed_as(x.dtype)
    counted = el.as_node(count, I64) if mask is None else count_true(broadcast_to(mask, x.shape), axes)
    return el.maximum(el.subtract(el.cast(counted, wide), less), 0) if less else el.cast(counted, wide)


def _divided(total: Node, count: el.Operand) -> Node:
    wide = count.dtype if isinstance(count, Node) else total.dtype
    return el.cast(el.divide(el.cast(total, wide), count), total.dtype)


def count_true(mask: Node, axes: Sequence[int]) -> Node:
    return reduce("add", el.cast(mask, I64), axes)


def mean(x: Node, axes: Sequence[int], mask: Node | None = None) -> Node:
    return _divided(reduce("add", x, axes, mask), _count(x, axes, mask))


def variance(
    x: Node, axes: Sequence[int], ddof: float = 0, mask: Node | None = None, centre: Node | None = None
) -> Node:
    """In two passes, because the mean of squares less the squared mean cancels."""
    deviation = el.subtract(x, centre or expand_dims(mean(x, axes, mask), axes))
    return _divided(reduce("add", square(deviation), axes, mask), _count(x, axes, mask, ddof))


def _without_nan(x: Node, mask: Node | None) -> Node:
    return el.equal(x, x) if mask is None else el.both(el.equal(x, x), mask)


def mean_ignoring_nan(x: Node, axes: Sequence[int], mask: Node | None = None) -> Node:
    return mean(x, axes, _without_nan(x, mask))


def variance_ignoring_nan(
    x: Node, axes: Sequence[int], ddof: float = 0, mask: Node | None = None, centre: Node | None = None
) -> Node:
    """NaN where too few numbers are left."""
    counted = _without_nan(x, mask)
    enough = el.less(0, _count(x, axes, counted, ddof))
    return el.where(enough, variance(x, axes, ddof, counted, centre), math.nan)


def extreme_ignoring_nan(reducer: str, x: Node, axes: Sequence[int], mask: Node | None = None) -> Node:
    """The maximum or minimum, which is NaN only where every element is."""
    if not dtypes.is_float(x.dtype):
        return reduce(reducer, x, axes, mask)
    counted = _without_nan(x, mask)
    return el.where(reduce("bitwise_or", counted, axes), reduce(reducer, x, axes, counted), math.nan)


def position_of_extreme(reducer: str, x: Node, axis: int) -> Node:
    """Where the maximum or minimum first occurs along `axis`. A NaN beats every number."""
    length = x.shape[axis]
    found = el.equal(x, expand_dims(reduce(reducer, x, [axis]), [axis]))
    if dtypes.is_float(x.dtype):
        found = el.either(found, isnan(x))
    narrow = I32 if guards.presume(2**31 - 1 - length) else I64
    positions = el.cast(el.iota(x.shape, lambda *index: index[axis]), narrow)
    # Some element is always found. With the last place for the others, the result is plainly a safe index.
    return el.cast(reduce("minimum", el.where(found, positions, length - 1), [axis]), I64)


def _less_maximum(x: Node, axes: Sequence[int]) -> Node:
    return el.subtract(x, expand_dims(reduce("maximum", x, axes), axes))


def softmax(x: Node, axes: Sequence[int]) -> Node:
    weights = el.exp(_less_maximum(x, axes))
    return el.divide(weights, expand_dims(reduce("add", weights, axes), axes))


def log_softmax(x: Node, axes: Sequence[int]) -> Node:
    shifted = _less_maximum(x, axes)
    return el.subtract(shifted, expand_dims(el.log(reduce("add", el.exp(shifted), axes)), axes))


def logsumexp(x: Node, axes: Sequence[int], mask: Node | None = None) -> Node:
    top = reduce("maximum", x, axes, mask)
    shift = el.where(isfinite(top), top, 0)
    return el.add(el.log(reduce("add", el.exp(el.subtract(x, expand_dims(shift, axes))), axes, mask)), shift)

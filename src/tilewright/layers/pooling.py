"""Pooling over the last axes, as reductions over sliding windows.

`strides`, `padding` and `dilations` are as in a convolution. With `ceil_mode`, a last window that overhangs
the padding counts too, provided that it starts before the padding does.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.ir import dtypes
from tilewright.layers.arrays import along, arange, widened
from tilewright.layers.windows import Padding, pairs, per_axis, spans, windows


def _reach(x: Any, window: Sequence[Any], strides: Any, padding: Any, dilations: Any, ceil: bool) -> Padding:
    """The padding, with what the last window overhangs."""
    rank = len(window)
    if not ceil:
        return pairs(padding, rank)
    reach = []
    for size, span, stride, (before, after) in zip(
        x.shape[-rank:], spans(window, dilations), per_axis(strides, rank), pairs(padding, rank), strict=True
    ):
        last = min(-((span - before - size - after) // stride), (before + size - 1) // stride)
        reach.append((before, last * stride + span - before - size))
    return reach


def _inner(window: Sequence[Any]) -> tuple[int, ...]:
    return tuple(range(-len(window), 0))


def max_pool(
    x: Any,
    window: Sequence[Any],
    strides: Any = 1,
    padding: Any = 0,
    dilations: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    reach = _reach(x, window, strides, padding, dilations, ceil_mode)
    return windows(x, window, strides, reach, dilations, dtypes.limits(x.dtype)[0]).max(_inner(window))


def max_pool_places(
    x: Any,
    window: Sequence[Any],
    strides: Any = 1,
    padding: Any = 0,
    dilations: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    """Where each maximum of `max_pool` is first found, as an index into the flattened spatial axes."""
    reach, space = _reach(x, window, strides, padding, dilations, ceil_mode), x.shape[-len(window) :]
    count = math.prod(space)
    places = windows(arange(count).reshape(space), window, strides, reach, dilations, count)
    values = windows(x, window, strides, reach, dilations, dtypes.limits(x.dtype)[0])
    is_top = (values == values.max(_inner(window), keepdims=True)) | (values != values)
    return np.where(is_top, places, count).min(_inner(window))


def average_pool(
    x: Any,
    window: Sequence[Any],
    strides: Any = 1,
    padding: Any = 0,
    dilations: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor: Any = None,
) -> Any:
    """Sums are divided by `divisor` if there is one. The overhang of `ceil_mode` never counts."""
    rank, reach = len(window), _reach(x, window, strides, padding, dilations, ceil_mode)
    sums = windows(widened(x), window, strides, reach, dilations).sum(_inner(window))
    if divisor is None:
        counts = []
        steps = zip(per_axis(strides, rank), per_axis(dilations, rank), pairs(padding, rank), strict=True)
        for axis, (stride, dilation, (before, after)) in enumerate(steps, -rank):
            taps = arange(sums.shape[axis])[:, None] * stride + arange(window[axis]) * dilation - before
            size = x.shape[axis]
            counted = taps < size + after if count_include_pad else (taps >= 0) & (taps < size)
            counts.append(along(counted.sum(1, sums.dtype), axis, rank))
        divisor = functools.reduce(operator.mul, counts)
    return (sums / divisor).astype(x.dtype, copy=False)

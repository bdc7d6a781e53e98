"""Convolution and pooling, and their gradients."""

import functools
import math
from typing import Any

import numpy as np

from tilewright import layers
from tilewright.layers.arrays import widened, zeros
from tilewright.layers.windows import pairs, per_axis, spans
from tilewright.torch.aten.indexing import scatter
from tilewright.torch.aten.table import lowers


@lowers("convolution")
def convolution(
    x: Any,
    weight: Any,
    bias: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
    transposed: bool,
    extra: Any,
    groups: int,
) -> Any:
    if transposed:
        return layers.transposed_convolution(x, weight, bias, strides, padding, dilations, groups, extra)
    return layers.convolution(x, weight, bias, strides, padding, dilations, groups)


def _left_over(x: Any, result: Any, window: Any, strides: Any, padding: Any, dilations: Any) -> list[Any]:
    """How much of the padded image lies beyond the last window, on each axis."""
    rank = len(window)
    axes = x.shape[-rank:], result.shape[-rank:], spans(window, dilations), per_axis(strides, rank)
    return [
        size + before + after - span - (count - 1) * stride
        for size, count, span, stride, (before, after) in zip(*axes, pairs(padding, rank), strict=True)
    ]


def _weight_gradient(x: Any, gradient: Any, weight: Any, geometry: Any, groups: int) -> Any:
    (outputs, inputs, *window), batch = weight.shape, x.shape[0]
    patches = layers.windows(widened(x), window, *geometry)
    patches = patches[(slice(None), slice(None), *map(slice, gradient.shape[2:]))]
    places, taps = "xyz"[: len(window)], "uvw"[: len(window)]
    return np.einsum(
        f"ngc{places}{taps},ngo{places}->goc{taps}",
        patches.reshape(batch, groups, inputs, *patches.shape[2:]),
        widened(gradient).reshape(batch, groups, outputs // groups, *gradient.shape[2:]),
    ).reshape(weight.shape)


@lowers("convolution_backward")
def convolution_backward(
    gradient: Any,
    x: Any,
    weight: Any,
    bias_shape: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
    transposed: bool,
    extra: Any,
    groups: int,
    wanted: Any,
) -> Any:
    geometry = strides, padding, dilations

    def of_image() -> Any:
        if transposed:
            return layers.convolution(gradient, weight, None, *geometry, groups)[tuple(map(slice, x.shape))]
        beyond = _left_over(x, gradient, weight.shape[2:], *geometry)
        return layers.transposed_convolution(gradient, weight, None, *geometry, groups, beyond)

    return (
        of_image,
        lambda: _weight_gradient(*((gradient, x) if transposed else (x, gradient)), weight, geometry, groups),
        lambda: widened(gradient).sum((0, *range(2, gradient.ndim))),
    )


def _max_pool(
    rank: int,
    x: Any,
    window: Any,
    strides: Any = (),
    padding: Any = 0,
    dilations: Any = 1,
    ceil: bool = False,
) -> Any:
    geometry = per_axis(window, rank), strides or window, padding, dilations, ceil
    return layers.max_pool(x, *geometry), lambda: layers.max_pool_places(x, *geometry)


def _max_pool_backward(rank: int, gradient: Any, x: Any, *rest: Any) -> Any:
    def flat(image: Any) -> Any:
        return image.reshape(*image.shape[:-rank], math.prod(image.shape[-rank:]))

    return scatter(flat(zeros(x.shape, x.dtype)), -1, flat(rest[-1]), flat(gradient), "sum").reshape(x.shape)


def _average_pool(
    rank: int,
    x: Any,
    window: Any,
    strides: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    count_padding: bool = True,
    divisor: Any = None,
) -> Any:
    geometry = per_axis(window, rank), strides or window, padding, 1, ceil
    return layers.average_pool(x, *geometry, count_padding, divisor)


def _average_pool_backward(rank: int, gradient: Any, x: Any, window: Any, strides: Any, *rest: Any) -> Any:
    """Each window's gradient is shared out among its elements."""
    window, strides, (padding, ceil, *_) = per_axis(window, rank), strides or window, rest
    ones = zeros(x.shape[-rank:], widened(x).dtype) + 1
    share = _average_pool(rank, ones, window, strides, *rest) / layers.average_pool(
        ones, window, strides, padding, 1, ceil, divisor=1
    )
    planes = (gradient * share).reshape(math.prod(x.shape[:-rank]), 1, *gradient.shape[-rank:])
    beyond = _left_over(x, gradient, window, strides, padding, 1)
    spread = zeros((1, 1, *window), ones.dtype) + 1
    return layers.transposed_convolution(planes, spread, None, strides, padding, 1, 1, beyond).reshape(
        x.shape
    )


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    lowers(f"max_pool{_rank}d_with_indices_backward")(functools.partial(_max_pool_backward, _rank))
    lowers(f"avg_pool{_rank}d")(functools.partial(_average_pool, _rank))
    lowers(f"avg_pool{_rank}d_backward")(functools.partial(_average_pool_backward, _rank))

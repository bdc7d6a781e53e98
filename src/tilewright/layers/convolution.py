"""Convolutions, as contractions over sliding windows.

`strides` and `dilations` are one number or one for each spatial axis. So is `padding`, in which an axis may
also have a pair of the widths before and after it.
"""

from typing import Any

import numpy as np

from tilewright.layers.arrays import per_channel, widened, zeros
from tilewright.layers.windows import pairs, per_axis, spans, windows


def _check(x: Any, weight: Any, channels: Any, groups: int) -> None:
    if x.ndim != weight.ndim or x.ndim < 3 or x.shape[1] != channels or weight.shape[0] % groups:
        raise ValueError(
            f"weights of shape {weight.shape} in {groups} groups don't fit an image of shape {x.shape}"
        )


def convolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    strides: Any = 1,
    padding: Any = 0,
    dilations: Any = 1,
    groups: int = 1,
) -> Any:
    """`weight` is `[outputs, channels // groups, *window]`. The window isn't flipped."""
    outputs, inputs, *window = weight.shape
    _check(x, weight, inputs * groups, groups)
    patches = windows(widened(x), window, strides, padding, dilations)
    batch, group, output, channel, *axes = range(4 + 2 * len(window))
    places, taps = axes[: len(window)], axes[len(window) :]
    sums = np.einsum(
        patches.reshape(x.shape[0], groups, inputs, *patches.shape[2:]),
        [batch, group, channel, *places, *taps],
        widened(weight).reshape(groups, outputs // groups, inputs, *window),
        [group, output, channel, *taps],
        [batch, group, output, *places],
        order="C",
    )
    result = sums.reshape(x.shape[0], outputs, *sums.shape[3:])
    return (result if bias is None else result + per_channel(widened(bias), x)).astype(x.dtype, copy=False)


def transposed_convolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    strides: Any = 1,
    padding: Any = 0,
    dilations: Any = 1,
    groups: int = 1,
    output_padding: Any = 0,
) -> Any:
    """The gradient of `convolution` by its input. `weight` is `[channels, outputs // groups, *window]`."""
    channels, outputs, *window = weight.shape
    _check(x, weight, channels, groups)
    rank = len(window)
    swapped = weight.reshape(groups, channels // groups, outputs, *window).swapaxes(1, 2)
    merged = swapped.reshape(groups * outputs, channels // groups, *window)
    flipped = np.flip(merged, tuple(range(-rank, 0)))
    sides = zip(spans(window, dilations), pairs(padding, rank), per_axis(output_padding, rank), strict=True)
    borders = [(span - 1 - before, span - 1 - after + extra) for span, (before, after), extra in sides]
    return convolution(_spread(x, per_axis(strides, rank)), flipped, bias, 1, borders, dilations, groups)


def _spread(x: Any, strides: list[Any]) -> Any:
    """The image with zeros between its elements, which end up `strides` apart."""
    if all(stride == 1 for stride in strides):
        return x
    spread = zeros((*x.shape[:2], *spans(x.shape[2:], strides)), x.dtype)
    spread[(..., *(slice(None, None, stride) for stride in strides))] = x
    return spread

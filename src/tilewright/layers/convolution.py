"""Convolutions, as contractions over sliding windows.

`strides` and `dilations` are one number or one for each spatial axis. So is `padding`, in which an axis may
also have a pair of the widths before and after it.
"""

import itertools
import math
from typing import Any

import numpy as np

from tilewright.layers.arrays import per_channel, widened, zeros
from tilewright.layers.windows import padded, pairs, per_axis, spans, windows

# Past this many, compiling a convolution for each phase of the strides takes too long.
MOST_PHASES = 16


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
    return _finished(sums.reshape(x.shape[0], outputs, *sums.shape[3:]), bias, x)


def _finished(sums: Any, bias: Any, x: Any) -> Any:
    return (sums if bias is None else sums + per_channel(widened(bias), x)).astype(x.dtype, copy=False)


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
    strides, dilations = per_axis(strides, rank), per_axis(dilations, rank)
    swapped = weight.reshape(groups, channels // groups, outputs, *window).swapaxes(1, 2)
    merged = swapped.reshape(groups * outputs, channels // groups, *window)
    if 1 < math.prod(strides) <= MOST_PHASES and all(dilation == 1 for dilation in dilations):
        whole = _by_phases(widened(x), merged, strides, groups)
    else:
        whole = _overlapped(_spread(widened(x), strides), merged, dilations, groups)
    sides = zip(pairs(padding, rank), per_axis(output_padding, rank), strict=True)
    return _finished(padded(whole, [(-before, extra - after) for (before, after), extra in sides]), bias, x)


def _overlapped(x: Any, weight: Any, dilations: Any, groups: int) -> Any:
    """The flipped window, at every place where it overlaps the image."""
    borders = [span - 1 for span in spans(weight.shape[2:], dilations)]
    return convolution(x, np.flip(weight, tuple(range(2, x.ndim))), None, 1, borders, dilations, groups)


def _by_phases(x: Any, weight: Any, strides: list[Any], groups: int) -> Any:
    """Outputs that are a stride apart come from the same few taps, so each such set is a convolution."""
    window = weight.shape[2:]
    space = (span + size - 1 for span, size in zip(spans(x.shape[2:], strides), window, strict=True))
    whole = zeros((x.shape[0], weight.shape[0], *space), x.dtype)
    for starts in itertools.product(*map(range, map(min, strides, window))):
        phase = (..., *(slice(start, None, stride) for start, stride in zip(starts, strides, strict=True)))
        whole[phase] = _overlapped(x, weight[phase], 1, groups)
    return whole


def _spread(x: Any, strides: list[Any]) -> Any:
    """The image with zeros between its elements, which end up `strides` apart."""
    if all(stride == 1 for stride in strides):
        return x
    spread = zeros((*x.shape[:2], *spans(x.shape[2:], strides)), x.dtype)
    spread[(..., *(slice(None, None, stride) for stride in strides))] = x
    return spread

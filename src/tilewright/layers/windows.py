"""The sliding windows that convolution and pooling share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Padding = list[tuple[Any, Any]]


def per_axis(value: Any, rank: int) -> list[Any]:
    """One value, alone or in a sequence, stands for all the spatial axes."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, rank):
        raise ValueError(f"{value} doesn't have one value for each of {rank} spatial dimensions")
    return values * (rank // len(values))


def pairs(padding: Any, rank: int) -> Padding:
    """Each axis has one width for both ends, or a pair of those before and after."""
    return [
        (width[0], width[1]) if isinstance(width, list | tuple) else (width, width)
        for width in per_axis(padding, rank)
    ]


def spans(window: Sequence[Any], dilations: Any) -> list[Any]:
    """How far each side of a dilated window reaches."""
    steps = per_axis(dilations, len(window))
    return [(size - 1) * step + 1 for size, step in zip(window, steps, strict=True)]


def padded(x: Any, padding: Padding, fill: Any = 0, mode: Any = "constant") -> Any:
    """Pads the last axes, in one of `np.pad`'s modes. A negative width crops."""
    if any(width < 0 for pair in padding for width in pair):
        x = padded(x, [(max(before, 0), max(after, 0)) for before, after in padding], fill, mode)
        return x[(..., *(slice(max(-before, 0), after if after < 0 else None) for before, after in padding))]
    if all(width == 0 for pair in padding for width in pair):
        return x
    filling = {"constant_values": fill} if mode == "constant" else {}
    return np.pad(x, [(0, 0)] * (x.ndim - len(padding)) + padding, mode, **filling)


def windows(
    x: Any, window: Sequence[Any], strides: Any = 1, padding: Any = 0, dilations: Any = 1, fill: Any = 0
) -> Any:
    """A view of `[..., *placements, *window]` over the last axes of `x`."""
    rank = len(window)
    every: Any = sliding_window_view(
        padded(x, pairs(padding, rank), fill), tuple(spans(window, dilations)), tuple(range(-rank, 0))
    )
    steps = (*per_axis(strides, rank), *per_axis(dilations, rank))
    if any(step < 1 for step in steps):
        raise ValueError(f"strides and dilations must be positive, and are {strides} and {dilations}")
    return every[(..., *(slice(None, None, step) for step in steps))]

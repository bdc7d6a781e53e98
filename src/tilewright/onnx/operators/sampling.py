"""Reading an image at places that another tensor gives."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilewright.ir.dtypes import I64
from tilewright.layers.arrays import along, arange, widened
from tilewright.onnx.operators.elementwise import cast
from tilewright.onnx.operators.resizing import cubic, linear
from tilewright.onnx.table import operator


def _reflected(place: Any, low: Any, span: Any) -> Any:
    return low + span - np.abs((place - low) % np.maximum(2 * span, 1).astype(place.dtype) - span)


def _taps(
    grid: Any, size: Any, mode: str, padding: str, align_corners: int
) -> Iterator[tuple[Any, Any, Any]]:
    """Along one axis: the index of each neighbour, its weight, and whether it is read."""
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    place = low + (grid + 1) / 2 * span
    if mode.endswith("cubic"):
        neighbours, kernel = [np.floor(place) + k for k in range(-1, 3)], functools.partial(cubic, -0.75)
    else:
        place = _reflected(place, low, span) if padding == "reflection" else place
        place = place if padding == "zeros" else np.clip(place, 0, size - 1)
        neighbours = [np.rint(place)] if mode == "nearest" else [np.floor(place), np.floor(place) + 1]
        kernel = functools.partial(np.ones_like if mode == "nearest" else linear)
    for neighbour in neighbours:
        index = _reflected(neighbour, low, span) if padding == "reflection" else neighbour
        is_read = (index >= 0) & (index < size) if padding == "zeros" else True
        yield np.fmin(np.fmax(index, 0), size - 1).astype(I64), kernel(np.abs(neighbour - place)), is_read


@operator("GridSample")
def grid_sample(x: Any, grid: Any, mode: str, padding_mode: str, align_corners: int) -> Any:
    """The grid's coordinates go from -1 to 1, and name the last axis first."""
    coordinates = np.moveaxis(widened(grid)[:, None, ..., ::-1], -1, 0)
    axes = [
        _taps(*pair, mode, padding_mode, align_corners) for pair in zip(coordinates, x.shape[2:], strict=True)
    ]
    planes = [along(arange(x.shape[axis]), axis, x.ndim) for axis in (0, 1)]
    total: Any = 0
    for corner in itertools.product(*axes):
        indices, weights, are_read = zip(*corner, strict=True)
        term = widened(x[(*planes, *indices)]) * math.prod(weights)
        total = total + np.where(functools.reduce(np.logical_and, are_read), term, 0)
    return cast(total, x.dtype)

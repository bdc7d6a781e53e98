"""Slicing, gathering, scattering and selecting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tilewright.composites import sizes
from tilewright.frontend.integers import unwrap
from tilewright.ir.dtypes import I64
from tilewright.ir.symbolic import LARGEST_SIZE
from tilewright.layers.arrays import along, arange, greater, zeros
from tilewright.layers.indexing import element_places, take, top_k
from tilewright.onnx.table import define, operator
from tilewright.onnx.values import choose, integer, integers, known_axes

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}

define(
    Gather=lambda x, indices, axis: take(x, indices, axis),
    Compress=lambda x, condition, axis=None: np.compress(condition, x, axis),
    NonZero=lambda x: np.argwhere(x).T,
)


@operator("Slice")
def take_slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, key = integers(starts), [slice(None)] * x.ndim
    axes = normalize_axis_tuple(range(len(starts)) if axes is None else known_axes(axes), x.ndim)
    steps = [1] * len(starts) if steps is None else integers(steps)
    for axis, start, end, step in zip(axes, starts, integers(ends), steps, strict=True):
        if (step < 0) is not False:  # Going backwards from before the beginning picks the first element.
            start = choose(step < 0, greater(start, -x.shape[axis]), start)
        if type(end) is int and type(step) is int and abs(end) >= LARGEST_SIZE and end * step > 0:
            end = None
        key[axis] = slice(start, end, step)
    return x[tuple(key)]


@operator("GatherElements")
def gather_elements(x: Any, indices: Any, axis: int) -> Any:
    key = [slice(size) for size in indices.shape]
    key[axis] = slice(None)
    return np.take_along_axis(x[tuple(key)], indices, axis)


@operator("GatherND")
def gather_nd(x: Any, indices: Any, batch_dims: int = 0) -> Any:
    batch = [along(arange(indices.shape[axis]), axis, indices.ndim - 1) for axis in range(batch_dims)]
    return x[(*batch, *np.moveaxis(indices, -1, 0))]


def _scattered(x: Any, places: tuple[Any, ...], updates: Any, reduction: str) -> Any:
    result = np.copy(x)
    if reduction == "none":
        result[places] = updates
    else:
        _REDUCTIONS[reduction].at(result, places, updates)
    return result


@operator("Scatter", "ScatterElements")
def scatter_elements(x: Any, indices: Any, updates: Any, axis: int, reduction: str = "none") -> Any:
    return _scattered(x, element_places(indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(x: Any, indices: Any, updates: Any, reduction: str = "none") -> Any:
    return _scattered(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


@operator("TensorScatter")
def tensor_scatter(cache: Any, update: Any, starts: Any = None, *, mode: str, axis: int) -> Any:
    starts = zeros(cache.shape[0], I64) if starts is None else starts
    places = starts[:, None] + arange(update.shape[axis])
    places = places % cache.shape[axis] if mode == "circular" else places
    result = np.copy(cache)
    np.moveaxis(result, axis, 1)[arange(cache.shape[0])[:, None], places] = np.moveaxis(update, axis, 1)
    return result


@operator("OneHot")
def one_hot(indices: Any, depth: Any, values: Any, axis: int) -> Any:
    count, places = integer(depth.astype(I64)), np.expand_dims(indices.astype(I64), axis)
    is_hot = np.where(places < 0, places + count, places) == along(arange(count), axis, places.ndim)
    return np.where(is_hot, values[1], values[0])


@operator("ReverseSequence")
def reverse_sequence(x: Any, lengths: Any, batch_axis: int, time_axis: int) -> Any:
    times, ends = along(arange(x.shape[time_axis]), time_axis, x.ndim), along(lengths, batch_axis, x.ndim)
    return np.take_along_axis(x, np.where(times < ends, ends - 1 - times, times), time_axis)


@operator("TopK")
def top(x: Any, k: Any, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Any, Any]:
    count = integer(k)
    for room in (count, x.shape[axis] - count):
        sizes.ensure(unwrap(room), ValueError, "k must be between 0 and the axis's length")
    return top_k(x, count, axis, bool(largest))


@operator("Unique")
def unique(x: Any, sorted: int, axis: int | None = None) -> Iterator[Any]:
    if axis is not None and x.ndim > 1:
        raise NotImplementedError("comparing whole slices along an axis isn't supported")
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    if not sorted:
        order = np.argsort(firsts)
        values, firsts, inverse, counts = (
            values[order],
            firsts[order],
            np.argsort(order)[inverse],
            counts[order],
        )
    yield from (values, firsts, inverse.reshape(-1), counts)

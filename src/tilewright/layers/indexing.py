"""Picking elements along an axis."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright.composites import sizes, sorting
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.tracer import Tracer
from tilewright.layers.arrays import along, arange, mapped


def on_axis(x: Any, axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis of `x`."""
    return (*[slice(None)] * normalize_axis_index(axis, x.ndim), index)


def take(x: Any, index: Any, axis: int) -> Any:
    """`np.take`. One index that is a formula, as a loop's counter is, picks a slice, with no lookup."""
    if isinstance(index, Tracer) and index.node.size == 1 and sizes.first_formula(index.node) is not None:
        return x[(*on_axis(x, axis, wrap(unwrap(index.reshape(())))), *[None] * index.ndim, ...)].copy()
    return np.take(x, index, axis)


def element_places(indices: Any, axis: int) -> tuple[Any, ...]:
    """The key that has `indices` along `axis`, and each element's own place along the other axes."""
    places = [along(arange(size), other, indices.ndim) for other, size in enumerate(indices.shape)]
    places[axis] = indices
    return tuple(places)


def ranking(x: Any, axis: int, descending: bool) -> Any:
    """The places that sort `x`. Equal elements keep their order either way, and NaN is the greatest."""
    return np.argsort(~mapped(sorting.keys, x) if descending else x, axis, stable=True)


def top_k(x: Any, count: Any, axis: int, largest: bool) -> tuple[Any, Any]:
    """The first `count` elements of that order, and their places."""
    places = ranking(x, axis, largest)[on_axis(x, axis, slice(count))]
    return np.take_along_axis(x, places, axis), places

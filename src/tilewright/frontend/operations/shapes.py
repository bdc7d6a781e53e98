"""Reshaping, transposing and splitting.

These give views exactly where NumPy does, so a write to one shows in the others.
"""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tilewright.composites import sizes, slices, views
from tilewright.composites.reshaping import completed
from tilewright.composites.views import Span
from tilewright.frontend.copying import as_copy
from tilewright.frontend.dispatch import attribute, implements, method
from tilewright.frontend.integers import unwrap
from tilewright.frontend.operands import (
    as_array,
    as_axes,
    as_axis,
    as_shape,
    integers,
    order_of,
    plain,
    symbolic_integers,
)
from tilewright.frontend.tracer import ScalarTracer, Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int


def _reshaped(x: Tracer, shape: Sequence[Int]) -> Tracer:
    if isinstance(x, ScalarTracer) and not shape:
        return x
    return x.seen_through(views.reshaping(x.sizes, tuple(shape)))


def _permuted(x: Tracer, order: Sequence[int]) -> Tracer:
    return x if isinstance(x, ScalarTracer) else x.seen_through(views.transposing(x.sizes, order))


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tracer:
    x = as_array(a)
    shape = completed(symbolic_integers(shape), x.sizes)
    if order in ("K", "k"):
        raise ValueError("order 'K' is not permitted for reshaping")
    if order in ("F", "f") or list(x.layout.copy_order(order or "C")) != list(range(x.ndim)):
        return transpose(reshape(transpose(x), shape[::-1], copy=copy))
    view = _reshaped(x, shape)
    if None not in view.steps and not copy:
        return view
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    fresh = Tracer.fresh(x.node)
    return _reshaped(fresh if copy else as_copy(x, fresh, x.layout, shape), shape)


def _unpacked(arguments: tuple[Any, ...]) -> Any:
    """Methods take a tuple or its items."""
    return arguments[0] if len(arguments) == 1 else arguments


@method("reshape")
def _reshape_method(a: Tracer, *shape: Any, order: str = "C", copy: bool | None = None) -> Tracer:
    return reshape(a, _unpacked(shape), order, copy=copy)


@implements(np.ravel)
@method("ravel")
def ravel(a: Any, order: str = "C") -> Tracer:
    x = as_array(a)
    x = _permuted(x, order_of([x], x.ndim) if order in ("K", "k") else x.layout.copy_order(order or "C"))
    dense = x if x.layout.c_contiguous else as_copy(x, Tracer.fresh(x.node), x.layout)
    return _reshaped(dense, [sym.product(x.sizes)])


@method("flatten")
def flatten(a: Tracer, order: str = "C") -> Tracer:
    return Tracer.fresh(ravel(a, order).node)


@implements(np.transpose)
@attribute("T")
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = as_array(a)
    order = range(x.ndim)[::-1] if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError("axes don't match array")
    return _permuted(x, order)


@method("transpose")
def _transpose_method(a: Tracer, *axes: Any) -> Tracer:
    return transpose(a, _unpacked(axes) if axes else None)


@implements(np.swapaxes)
@method("swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Tracer:
    x = as_array(a)
    first, second = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return _permuted(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
@attribute("mT")
def matrix_transpose(x: Any, /) -> Tracer:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Tracer:
    x = as_array(a)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` must have the same number of elements")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return _permuted(x, order)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: int = 0) -> Tracer:
    x = as_array(a)
    axis, start = as_axis(axis, x.ndim), start + x.ndim * (start < 0)
    return moveaxis(x, axis, start - (axis < start))


@implements(np.squeeze)
@method("squeeze")
def squeeze(a: Any, axis: Any = None) -> Tracer:
    x = as_array(a)
    axes = as_axes(axis, x.ndim)
    if axis is None:
        axes = tuple(axis for axis, size in enumerate(x.shape) if size == 1)
    for axis in axes:
        sizes.same_size(
            x.sizes[axis], 1, "cannot select an axis to squeeze out which has size not equal to one"
        )
    return _reshaped(x, [size for axis, size in enumerate(x.sizes) if axis not in axes])


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tracer:
    x, axes = as_array(a), integers(axis)
    return _reshaped(x, views.with_unit_axes(x.sizes, as_axes(axes, x.ndim + len(axes))))


def with_leading_axes(a: Any, ndim: int) -> Tracer:
    x = as_array(a)
    return x if x.ndim >= ndim else expand_dims(x, range(ndim - x.ndim))


def _one_or_all(arrays: Sequence[Tracer]) -> Any:
    return _unpacked(tuple(arrays))


@implements(np.atleast_1d)
def atleast_1d(*arys: Any) -> Any:
    return _one_or_all([with_leading_axes(a, 1) for a in arys])


@implements(np.atleast_2d)
def atleast_2d(*arys: Any) -> Any:
    return _one_or_all([with_leading_axes(a, 2) for a in arys])


@implements(np.atleast_3d)
def atleast_3d(*arys: Any) -> Any:
    return _one_or_all([x if x.ndim > 2 else expand_dims(x, 2) for x in map(atleast_2d, arys)])


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    x = as_array(m)
    axes = as_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    x = as_array(m)
    first, second = as_axes(axes, x.ndim)
    turns = operator.index(k) % 4
    flipped = flip(x, [(), second, (first, second), first][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    x = as_array(array)
    return x.seen_through(views.broadcasting(x.sizes, as_shape(shape)), writeable=False)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = list(map(as_array, args))
    shape = views.broadcast_shape(*(x.sizes for x in arrays))
    return tuple(x if x.sizes == shape else broadcast_to(x, shape) for x in arrays)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tracer, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    places = list(range(len(xi)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    shapes = ([-1 if axis == place else 1 for axis in range(len(xi))] for place in places)
    grids = tuple(map(reshape, xi, shapes))
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(Tracer.fresh(grid.node) for grid in grids) if copy else grids


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Tracer, ...]:
    vectors = [x.nonzero()[0] if x.dtype == np.bool_ else x for x in map(as_array, args)]
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    return meshgrid(*vectors, copy=False, sparse=True, indexing="ij")


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Tracer:
    array, window = as_array(x), as_shape(window_shape)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim, allow_duplicate=True)
    if len(axes) != len(window):
        raise ValueError(f"the window has {len(window)} dimensions, but slides along {len(axes)} axes")
    return array.seen_through(views.windowing(array.sizes, window, axes), writeable=False)


@implements(np.diagonal)
@method("diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tracer:
    x = as_array(a)
    map = views.diagonal_of(x.sizes, unwrap(offset), *as_axes((axis1, axis2), x.ndim))
    return x.seen_through(map, writeable=False)


implements(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    return _split(ary, indices_or_sections, axis, evenly=False)


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    return _split(ary, indices_or_sections, axis, evenly=True)


def _split(ary: Any, cuts: Any, axis: Any, evenly: bool) -> list[Tracer]:
    x = as_array(ary)
    size = x.sizes[axis := as_axis(axis, x.ndim)]
    if np.iterable(cuts):
        ends = itertools.pairwise([None, *symbolic_integers(cuts), None])
        spans = [slices.span(slices.Bounds(start, stop), size) for start, stop in ends]
    else:
        spans = _sections(size, int(plain(cuts, "the number of sections")), evenly)
    return [x.seen_through(views.slicing_along(x.sizes, axis, span)) for span in spans]


def _sections(size: Int, count: int, evenly: bool) -> list[Span]:
    if count <= 0:
        raise ValueError("number sections must be larger than 0.")
    each, longer = size // count, 0 if evenly else size % count
    if evenly:
        sizes.same_size(each * count, size, "array split does not result in an equal division")
    starts = [place * each + sym.minimum(place, longer) for place in range(count + 1)]
    return [Span(start, sizes.as_size(stop - start)) for start, stop in itertools.pairwise(starts)]


implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(np.ndim(ary) > 1)))
implements(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
implements(np.unstack)(lambda x, /, *, axis=0: tuple(moveaxis(x, axis, 0)))

"""Indexing and assignment.

An index mixes integers, slices, `None`, `...`, integer arrays, lists and masks. What a mask computed at run
time selects can be assigned to, updated element by element, or reduced whole by `sum`, `prod`, `mean`, `var`,
`std`, `any` or `all`.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from tilewright.composites import constants, indexing, views
from tilewright.composites import elementwise as el
from tilewright.composites.indexing import Region
from tilewright.composites.views import Span
from tilewright.frontend.diagnostics import KEEP_THE_SHAPE, user_location
from tilewright.frontend.dispatch import implements, method
from tilewright.frontend.layouts import Order
from tilewright.frontend.operands import (
    as_array,
    as_axis,
    as_mask,
    as_operand,
    as_target,
    convert,
    deliver,
    order_of,
    require_cast,
    sample,
)
from tilewright.frontend.operations import shapes
from tilewright.frontend.operations.masks import Selection
from tilewright.frontend.tracer import ScalarTracer, Tracer
from tilewright.ir.dtypes import BOOL, I64
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import IndexMap, Node

NOT_AN_INDEX = "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices"


class Index(NamedTuple):
    """A parsed index. Its basic part is already applied in `view`, whose axes `arrays` then index.

    `place` is where the arrays' dimensions go among the others.
    """

    view: Tracer
    arrays: dict[int, Tracer]
    place: int


def _entry(entry: Any) -> Any:
    """None, an ellipsis, a slice, an int, or a tracer of integers or bools."""
    if entry is None or entry is Ellipsis or type(entry) in (slice, int):
        return entry
    if not isinstance(entry, list | tuple | range | np.ndarray | np.generic | bool | Selection):
        if not hasattr(type(entry), "__index__") or isinstance(entry, float):
            raise IndexError(NOT_AN_INDEX)
        return operator.index(entry)
    array = as_array(entry)
    if array.size == 0 and isinstance(entry, list | tuple | range):
        return Tracer.fresh(el.cast(array.node, I64))
    if array.dtype.kind not in "biu":
        raise IndexError(NOT_AN_INDEX)
    is_number = isinstance(array, ScalarTracer) and array.dtype != BOOL and constants.is_constant(array.node)
    return operator.index(array) if is_number else array


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Tracer) and entry.dtype == BOOL


def _entries(key: Any, ndim: int) -> list[Any]:
    """One entry for each dimension, but for masks. An ellipsis stays, because it parts index arrays."""
    entries = [_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]
    ellipses = [place for place, entry in enumerate(entries) if entry is Ellipsis]
    used = sum(e.ndim if _is_mask(e) else e is not None and e is not Ellipsis for e in entries)
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
    place = ellipses[0] if ellipses else len(entries)
    entries[place:place] = [slice(None)] * (ndim - used)
    return entries


def _span(entry: slice, size: int) -> Span:
    places = range(*entry.indices(size))
    return Span(places.start if places else 0, len(places), places.step)


def _parse(x: Tracer, key: Any) -> Index:
    entries = _entries(key, x.ndim)
    basic: list[Any] = []
    arrays: dict[int, Tracer] = {}
    scalars: dict[Var, Node] = {}
    axis = kept = 0
    for entry in entries:
        if entry is Ellipsis:
            continue
        if entry is None or (_is_mask(entry) and not entry.shape):
            parts: list[Any] = [None]
        elif isinstance(entry, slice):
            parts = [_span(entry, x.shape[axis])]
        elif type(entry) is int:
            if not -x.shape[axis] <= entry < x.shape[axis]:
                raise IndexError(f"index {entry} is out of bounds for axis {axis} with size {x.shape[axis]}")
            parts = [entry % x.shape[axis]]
        elif _is_mask(entry):
            if entry.shape != (covered := x.shape[axis : axis + entry.ndim]):
                raise IndexError(f"a boolean index of shape {entry.shape} did not match dimensions {covered}")
            parts = [Span(0, size) for size in covered]
        elif isinstance(entry, ScalarTracer):
            parts = [Var("p", x.shape[axis])]
            scalars[parts[0]] = indexing.position(entry.node, x.shape[axis], axis)
        else:
            parts = [Span(0, x.shape[axis])]
            entry = Tracer.fresh(
                indexing.position(entry.node, x.shape[axis], axis), entry.layout.copy_order()
            )
        if isinstance(entry, Tracer) and not isinstance(parts[0], Var):
            arrays[kept] = entry if entry.shape or not _is_mask(entry) else entry[None]
        basic += parts
        axis += sum(part is not None for part in parts)
        kept += sum(part is None or isinstance(part, Span) for part in parts)
    map = views.slicing(basic)
    view = x.seen_through(Region(IndexMap(map.axes, map.index, tuple(scalars)), tuple(scalars.values())))
    # Beside an index array, an integer counts as one too.
    advanced = [
        place for place, entry in enumerate(entries) if isinstance(entry, Tracer) or type(entry) is int
    ]
    together = bool(arrays) and advanced[-1] - advanced[0] < len(advanced)
    return Index(view, arrays, min(arrays) if together else 0)


def _select(index: Index) -> Tracer | Selection:
    positions: dict[int, Node] = {}
    for axis, array in index.arrays.items():
        if array.dtype != BOOL:
            positions[axis] = array.node
        elif len(index.arrays) == 1 and not constants.is_constant(array.node):
            covered = range(axis, axis + array.ndim)
            moved = shapes.moveaxis(index.view, covered, range(index.place, index.place + array.ndim))
            return Selection(moved, array.node, index.view.ndim - index.place - array.ndim, user_location())
        else:
            mask = array.known("a mask beside other index arrays", KEEP_THE_SHAPE)
            positions.update(enumerate(map(constants.constant, np.nonzero(mask)), axis))
    if not positions:
        return index.view
    return index.view.seen_through(indexing.picking(index.view.shape, positions, index.place))


def select(x: Tracer, key: Any) -> Tracer | Selection:
    """The elements that `x[key] = ...` writes."""
    return _select(_parse(x, key))


def _gathered_order(index: Index, ndim: int) -> Order:
    """NumPy puts the index arrays' dimensions outermost in memory, wherever they are in the shape."""
    covered = {axis + n for axis, a in index.arrays.items() for n in range(a.ndim if a.dtype == BOOL else 1)}
    others = [axis for axis in range(index.view.ndim) if axis not in covered]
    picked = ndim - len(others)
    inner = [others.index(axis) for axis in index.view.layout.copy_order() if axis in others]
    outer = order_of([a for a in index.arrays.values() if a.dtype != BOOL and not others], picked)
    return [*(index.place + axis for axis in outer), *(a + picked * (a >= index.place) for a in inner)]


@method("__getitem__")
def getitem(x: Tracer, key: Any) -> Tracer | Selection:
    index = _parse(x, key)
    part = _select(index)
    if isinstance(part, Selection):
        return part.holding(Tracer.fresh(part.values.node))
    if not part.shape and not any(entry is Ellipsis for entry in (key if isinstance(key, tuple) else (key,))):
        return Tracer.result(part.node)
    return Tracer.fresh(part.node, _gathered_order(index, part.ndim)) if index.arrays else part


def _assigned(value: Any, target: Tracer) -> Node:
    """An assignment drops the value's leading dimensions of size 1."""
    node = convert(value, target.dtype)
    extra = max(node.ndim - target.ndim, 0)
    return views.reshape(node, node.shape[extra:]) if node.shape[:extra] == (1,) * extra else node


@method("__setitem__")
def setitem(x: Tracer, key: Any, value: Any) -> None:
    if isinstance(x, ScalarTracer):
        raise TypeError(f"'numpy.{x.dtype}' object does not support item assignment")
    target = select(x, key)
    if isinstance(target, Selection):
        target.store(value)
    # `x[key] += y` ends by assigning the updated view to itself.
    elif not (isinstance(value, Tracer) and target.writeable and value.is_same_view(target)):
        target.assign(_assigned(value, target))


@method("fill")
def fill(a: Tracer, value: Any) -> None:
    a.assign(views.reshape(convert(value, a.dtype), ()))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source, mask = as_target(dst), as_operand(src), as_mask(where)
    np.copyto(sample(target), sample(source), casting)
    value = _assigned(source, target)
    target.assign(value if mask is None else el.where(mask, value, target.node))


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    target, values = as_target(a), as_operand(values)
    if isinstance(values, Tracer):
        if values.size not in (1, target.size):
            raise NotImplementedError(
                "np.putmask can't repeat its values. Give it one, or one for each element"
            )
        values = values.reshape(target.shape if values.size > 1 else ())
    copyto(target, values, "same_kind", as_array(mask).astype(BOOL).reshape(target.shape))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    target = as_target(a)
    if target.ndim < 2 or (target.ndim > 2 and len(set(target.shape)) > 1):
        raise ValueError("the array must have two dimensions, or more of equal length")
    diagonal = target.seen_through(IndexMap.of([min(target.shape)], lambda i: [i] * target.ndim))
    value = convert(val, target.dtype)
    diagonal.assign(views.reshape(value, (value.size,)))


def _positions(indices: Any, size: int, axis: int, mode: str = "raise") -> Node:
    array = as_array(indices, I64)
    require_cast(array.dtype, I64, "same_kind")
    node = el.cast(array.node, I64)
    if mode == "raise" or size == 0:
        return indexing.position(node, size, axis)
    if mode not in ("wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return el.apply("remainder", node, size) if mode == "wrap" else el.minimum(el.maximum(node, 0), size - 1)


def flattened_if(axis: Any, a: Any) -> tuple[Tracer, int]:
    """For functions whose `axis=None` means the flattened array."""
    x = as_array(a)
    if axis is None or not x.shape:
        x = x.reshape(-1)
    return x, as_axis(0 if axis is None else axis, x.ndim)


@implements(np.take)
@method("take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tracer:
    x, axis = flattened_if(axis, a)
    return deliver(indexing.take(x.node, _positions(indices, x.shape[axis], axis, mode), axis), None, out)


def _along_axis(arr: Any, indices: Any, axis: Any) -> Tracer:
    x, axis = flattened_if(axis, arr)
    if as_array(indices).dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    return x.seen_through(indexing.picking_along(x.shape, _positions(indices, x.shape[axis], axis), axis))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    node = _along_axis(arr, indices, axis).node
    return Tracer.fresh(node, order_of([indices], node.ndim))


def _flat_view(x: Tracer) -> Tracer:
    """Unlike a reshape, this never copies."""
    return x.seen_through(views.reshaping(x.shape, (x.size,)))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x = as_target(arr)
    target = _along_axis(_flat_view(x), indices, 0) if axis is None else _along_axis(x, indices, axis)
    target.assign(_assigned(values, target))


@implements(np.put)
@method("put")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    flat = _flat_view(as_target(a))
    positions, values = _positions(ind, flat.size, 0, mode), convert(v, flat.dtype)
    if values.size not in (1, positions.size):
        raise NotImplementedError("np.put can't repeat its values. Give it one, or one for each index")
    target = flat.seen_through(indexing.picking(flat.shape, {0: positions}, 0))
    target.assign(views.reshape(values, () if values.size == 1 else positions.shape))

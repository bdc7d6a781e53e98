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
from tilewright.frontend.dispatch import method
from tilewright.frontend.layouts import Order
from tilewright.frontend.operands import (
    as_array,
    assigned,
    order_of,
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


@method("__setitem__")
def setitem(x: Tracer, key: Any, value: Any) -> None:
    if isinstance(x, ScalarTracer):
        raise TypeError(f"'numpy.{x.dtype}' object does not support item assignment")
    target = select(x, key)
    if isinstance(target, Selection):
        target.store(value)
    # `x[key] += y` ends by assigning the updated view to itself.
    elif not (isinstance(value, Tracer) and target.writeable and value.is_same_view(target)):
        target.assign(assigned(value, target))

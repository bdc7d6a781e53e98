"""Indexing and assignment.

An index mixes integers, slices, `None`, `...`, integer arrays, lists and masks. What a mask computed at run
time selects is packed together only if it must be: assigning to it, updating it element by element, or
reducing it whole by `sum`, `prod`, `mean`, `var`, `std`, `any` or `all` works in the original shape.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from tilewright.composites import constants, guards, indexing, sizes, slices, views
from tilewright.composites import elementwise as el
from tilewright.composites.views import Span
from tilewright.frontend.dispatch import method
from tilewright.frontend.integers import Integer, unwrap
from tilewright.frontend.layouts import Order
from tilewright.frontend.operands import (
    as_array,
    assigned,
    order_of,
)
from tilewright.frontend.operations import compaction, shapes
from tilewright.frontend.operations.masks import Selection
from tilewright.frontend.tracer import ScalarTracer, Tracer
from tilewright.ir.dtypes import BOOL, I64
from tilewright.ir.symbolic import Int, Sym
from tilewright.ir.tensor import Node, Shape

NOT_AN_INDEX = "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices"


class Index(NamedTuple):
    """A parsed index. Its basic part is already applied in `view`, whose axes `arrays` then index.

    `place` is where the arrays' dimensions go among the others.
    """

    view: Tracer
    arrays: dict[int, Tracer]
    place: int


def _entry(entry: Any) -> Any:
    """None, an ellipsis, a slice, an `Int`, or a tracer of integers or bools."""
    if entry is None or entry is Ellipsis or type(entry) in (slice, int):
        return entry
    if type(entry) is Integer:
        return entry.value
    if not isinstance(entry, list | tuple | range | np.ndarray | np.generic | bool):
        if not hasattr(type(entry), "__index__") or isinstance(entry, float):
            raise IndexError(NOT_AN_INDEX)
        return operator.index(entry)
    array = as_array(entry)
    if 0 in array.sizes and isinstance(entry, list | tuple | range):
        return Tracer.fresh(el.cast(array.node, I64))
    if array.dtype.kind not in "biu":
        raise IndexError(NOT_AN_INDEX)
    return unwrap(array) if isinstance(array, ScalarTracer) and array.dtype != BOOL else array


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


def _span(entry: slice, size: Int) -> Span:
    try:
        start, stop, step = (None if x is None else unwrap(x) for x in (entry.start, entry.stop, entry.step))
    except TypeError:
        raise TypeError("slice indices must be integers or None or have an __index__ method") from None
    return slices.span(slices.Bounds(start, stop, 1 if step is None else step), size)


def _parse(x: Tracer, key: Any) -> Index:
    entries = _entries(key, x.ndim)
    basic: list[Span | Int | None] = []
    arrays: dict[int, Tracer] = {}
    axis = kept = 0
    for entry in entries:
        if entry is Ellipsis:
            continue
        if entry is None or (_is_mask(entry) and not entry.ndim):
            parts: list[Span | Int | None] = [None]
        elif isinstance(entry, slice):
            parts = [_span(entry, x.sizes[axis])]
        elif isinstance(entry, int | Sym):
            parts = [slices.place(entry, x.sizes[axis], axis)]
        elif _is_mask(entry):
            entry = _fitted(entry, x.sizes[axis : axis + entry.ndim])
            parts = [Span(0, size) for size in entry.sizes]
        else:
            parts = [Span(0, x.sizes[axis])]
            entry = Tracer.fresh(
                indexing.position(entry.node, x.sizes[axis], axis), entry.layout.copy_order()
            )
        if isinstance(entry, Tracer):
            arrays[kept] = entry if entry.ndim or not _is_mask(entry) else entry[None]
        basic += parts
        axis += sum(part is not None for part in parts)
        kept += sum(part is None or isinstance(part, Span) for part in parts)
    # Beside an index array, an integer counts as one too.
    advanced = [place for place, entry in enumerate(entries) if isinstance(entry, Tracer | int | Sym)]
    together = bool(arrays) and advanced[-1] - advanced[0] < len(advanced)
    return Index(x.seen_through(views.slicing(basic)), arrays, min(arrays) if together else 0)


def _fitted(mask: Tracer, covered: Shape) -> Tracer:
    both = mask.sizes, covered
    message = "a boolean index of shape {} did not match dimensions {}".format(*map(guards.shown, both))
    shape = sizes.same_shape(both, message, IndexError)
    return mask if shape == mask.sizes else Tracer.fresh(views.trimmed(mask.node, shape))


def _selection(index: Index, known_too: bool = False) -> Selection | None:
    """What the index picks, if its only array is a mask; unless `known_too`, one computed at run time."""
    if len(index.arrays) != 1:
        return None
    ((axis, mask),) = index.arrays.items()
    if mask.dtype != BOOL or (not known_too and constants.is_constant(mask.node)):
        return None
    moved = shapes.moveaxis(
        index.view, range(axis, axis + mask.ndim), range(index.place, index.place + mask.ndim)
    )
    return Selection(moved, mask.node, index.view.ndim - index.place - mask.ndim)


def _select(index: Index) -> Tracer:
    positions: dict[int, Node] = {}
    for axis, array in index.arrays.items():
        rows = compaction.nonzero(array) if array.dtype == BOOL else [array]
        positions.update(enumerate((row.node for row in rows), axis))
    if not positions:
        return index.view
    return index.view.seen_through(indexing.picking(index.view.sizes, positions, index.place))


def select(x: Tracer, key: Any) -> Tracer:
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
def getitem(x: Tracer, key: Any) -> Tracer:
    index = _parse(x, key)
    if (selection := _selection(index)) is not None:
        return selection.holding(Tracer.fresh(selection.values.node))
    part = _select(index)
    if not part.sizes and not any(entry is Ellipsis for entry in (key if isinstance(key, tuple) else (key,))):
        return Tracer.result(part.node)
    return Tracer.fresh(part.node, _gathered_order(index, part.ndim)) if index.arrays else part


@method("__setitem__")
def setitem(x: Tracer, key: Any, value: Any) -> None:
    if isinstance(x, ScalarTracer):
        raise TypeError(f"'numpy.{x.dtype}' object does not support item assignment")
    index = _parse(x, key)
    # One number through a known mask stays a choice, which fuses; its positions would be a huge table.
    if (selection := _selection(index, known_too=isinstance(value, int | float))) is not None:
        selection.store(value)
        return
    target = _select(index)
    # `x[key] += y` ends by assigning the updated view to itself.
    if not (isinstance(value, Tracer) and target.writeable and value.is_same_view(target)):
        target.assign(assigned(value, target))

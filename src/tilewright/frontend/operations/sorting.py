"""Sorting and searching.

Every sort is stable, whatever its `kind`, and a partition is a whole sort. NaN comes last. Where a program
uses only the first or the last few of a sorted row, as in `np.argsort(-x)[..., :k]`, only those are found.
"""

from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites import searching, sizes, sorting
from tilewright.composites.checks import checked
from tilewright.frontend.dispatch import implements, method
from tilewright.frontend.operands import as_array, as_axis, convert, flattened_if, order_of, promoted
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import I64


def _check_method(kind: Any, order: Any, stable: Any) -> None:
    """NumPy itself says what is wrong with these."""
    np.empty(0).sort(kind=kind, order=order, stable=stable)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Tracer:
    _check_method(kind, order, stable)
    x, axis = flattened_if(axis, a) if axis is None else (as_array(a), as_axis(axis, np.ndim(a)))
    return Tracer.fresh(sorting.sort(x.node, axis), order_of([x], x.ndim))


@implements(np.argsort)
@method("argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Tracer:
    _check_method(kind, order, stable)
    x, axis = flattened_if(axis, a)
    return Tracer.fresh(sorting.argsort(x.node, axis))


@method("sort")
def sort_in_place(
    a: Tracer, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    a.assign(sort(a, as_axis(axis, a.ndim), kind, order, stable=stable).node)


def _check_partition(a: Any, kth: Any, axis: Any, kind: Any, order: Any) -> None:
    (x, axis), places = flattened_if(axis, a), as_array(kth)
    np.empty(1).partition(np.zeros((1,) * places.ndim, places.dtype), kind=kind, order=order)
    place, length = el.cast(places.node, I64), x.sizes[axis]
    within = el.both(el.less_equal(-length, place), el.less(place, length))
    checked(
        place, el.either(within, sizes.compare("equal", x.node.size, 0)), ValueError, "kth is out of bounds"
    )


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Tracer:
    _check_partition(a, kth, axis, kind, order)
    return sort(a, axis)


@implements(np.argpartition)
@method("argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Tracer:
    _check_partition(a, kth, axis, kind, order)
    return argsort(a, axis)


@method("partition")
def partition_in_place(
    a: Tracer, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> None:
    a.assign(partition(a, kth, as_axis(axis, a.ndim), kind, order).node)


@implements(np.searchsorted)
@method("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tracer:
    row, values = as_array(a), as_array(v)
    if row.ndim != 1:
        raise ValueError("the array to search must have one dimension")
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    dtype = promoted(row, values)
    ordered = convert(row if sorter is None else row[sorter], dtype)
    return Tracer.result(searching.search(ordered, convert(values, dtype), side == "right"))

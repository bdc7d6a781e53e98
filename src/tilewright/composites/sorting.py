"""Sorting, in NumPy's order: NaN comes last, -0.0 equals 0.0, and ties keep their places."""

from tilewright.composites import elementwise as el
from tilewright.composites import indexing, views
from tilewright.composites.views import Span
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import U32, U64
from tilewright.ir.tensor import Full, Node, Sort


def keys(x: Node) -> Node:
    """Unsigned integers that compare as the elements of `x` sort."""
    if dtypes.is_float(x.dtype):
        return el.apply("sort_key", el.cast(x, dtypes.computed_as(x.dtype)))
    wide = el.cast(x, U64 if x.dtype.itemsize == 8 else U32)
    return el.add(wide, -int(dtypes.limits(x.dtype)[0])) if x.dtype.kind == "i" else wide


def argsort(x: Node, axis: int) -> Node:
    labels = list(range(x.ndim))
    moved = [*labels[:axis], *labels[axis + 1 :], axis]
    order = Sort(keys(views.view(x, views.transposing(x.shape, moved))), x.shape[axis])
    return views.view(order, views.relabelling(order.shape, moved, labels))


def sort(x: Node, axis: int) -> Node:
    return indexing.picking_along(x.shape, argsort(x, axis), axis).read(x)


def unsort(x: Node, order: Node) -> Node:
    """Puts each element of a row back where `argsort`, which gave `order`, found it."""
    return indexing.picking(x.shape, {0: order}, 0).write(Full(None, x.shape, x.dtype), x)


def middle(x: Node) -> Node:
    """The one or two elements in the middle of each sorted row; none where rows are empty."""
    length = x.shape[-1]
    span = Span(sym.maximum(length - 1, 0) // 2, sym.minimum(length, 2 - length % 2))
    return views.slice_along(sort(x, x.ndim - 1), x.ndim - 1, span)

"""Sorting and searching, in NumPy's order: NaN comes last, -0.0 equals 0.0, and ties keep their places."""

from tilewright.composites import assembly, indexing, reductions, views
from tilewright.composites import elementwise as el
from tilewright.composites.views import Span
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I64, U32, U64
from tilewright.ir.tensor import Full, Node, Scan, Sort

# With no more elements than this on one side of a search, comparing every pair is quicker than sorting.
FEW_ELEMENTS = 64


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


def search(row: Node, values: Node, after_equals: bool) -> Node:
    """How many elements of `row` sort before each of `values`."""
    if min(sym.typical(row.size), sym.typical(values.size)) <= FEW_ELEMENTS:
        wanted = views.expand_dims(keys(values), [values.ndim])
        before = el.apply("less_equal" if after_equals else "less", keys(row), wanted)
        return reductions.count_true(before, [values.ndim])
    # Sorted together, each value lands just after those elements. Ties go to the part that comes first.
    flat = views.reshape(values, (values.size,))
    parts = [(row, 1), (flat, 0)][:: 1 if after_equals else -1]
    order = argsort(assembly.concatenate([part for part, _ in parts], 0), 0)
    is_element = assembly.concatenate([Full(mark, part.shape, I64) for part, mark in parts], 0)
    counts = unsort(Scan("add", indexing.take(is_element, order, 0), 0), order)
    span = Span(row.size if after_equals else 0, values.size)
    return views.reshape(views.slice_along(counts, 0, span), values.shape)

"""Joining, padding and repeating.

`np.pad` has the modes constant, edge, reflect, symmetric and wrap. Counts, shifts and widths may be
computed at run time.
"""

import operator
from typing import Any

import numpy as np

from tilewright.composites import assembly, compaction, constants, indexing, sizes, views
from tilewright.composites.indexing import Region
from tilewright.frontend.dispatch import implements, method
from tilewright.frontend.integers import unwrap
from tilewright.frontend.layouts import joined_order
from tilewright.frontend.operands import (
    as_array,
    as_axis,
    as_shape,
    convert,
    deliver,
    flattened_if,
    integers,
    plain,
    promoted,
    require_cast,
    supported,
    symbolic_integers,
)
from tilewright.frontend.operations import shapes
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import I64
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, Node


def _alike(parts: list[Tracer], out: Any, dtype: Any, casting: str) -> list[Node]:
    if not parts:
        raise ValueError("need at least one array to join")
    if out is not None and dtype is not None:
        raise TypeError("only one of `out` and `dtype` may be given")
    dtype = out.dtype if out is not None else promoted(*parts) if dtype is None else supported(dtype)
    for x in parts:
        require_cast(x.dtype, dtype, casting)
    return [convert(x, dtype) for x in parts]


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Tracer:
    parts = [shapes.ravel(x) if axis is None else as_array(x) for x in arrays]
    nodes = _alike(parts, out, dtype, casting)
    node = assembly.concatenate(nodes, as_axis(0 if axis is None else axis, nodes[0].ndim))
    return deliver(node, joined_order([x.layout for x in parts], node.ndim), out)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Tracer:
    parts = list(map(as_array, arrays))
    nodes = _alike(parts, out, dtype, casting)
    node = assembly.stack(nodes, axis := as_axis(axis, nodes[0].ndim + 1))
    return deliver(node, joined_order([shapes.expand_dims(x, axis).layout for x in parts], node.ndim), out)


@implements(np.hstack)
def hstack(tup: Any, **keywords: Any) -> Tracer:
    parts = list(map(shapes.atleast_1d, tup))
    return concatenate(parts, int(any(x.ndim > 1 for x in parts)), **keywords)


implements(np.vstack)(lambda tup, **keywords: concatenate(map(shapes.atleast_2d, tup), 0, **keywords))
implements(np.dstack)(lambda tup: concatenate(map(shapes.atleast_3d, tup), 2))
implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


@implements(np.column_stack)
def column_stack(tup: Any) -> Tracer:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_array, tup)], 1)


@implements(np.block)
def block(arrays: Any) -> Tracer:
    def depth(part: Any) -> int:
        return 1 + max(map(depth, part), default=0) if isinstance(part, list) else 0

    def ndim(part: Any) -> int:
        return max([depth(part), *map(ndim, part)]) if isinstance(part, list) else as_array(part).ndim

    def join(part: Any, levels: int) -> Tracer:
        if isinstance(part, list) != (levels > 0):
            raise ValueError("List depths are mismatched.")
        if levels == 0:
            return Tracer.fresh(shapes.with_leading_axes(part, dimensions).node)
        return concatenate([join(item, levels - 1) for item in part], -levels)

    dimensions = ndim(arrays)
    return join(arrays, depth(arrays))


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Tracer:
    x, given = as_array(array), np.array(_nested_integers(pad_width), object)
    widths = [(before, after) for before, after in map(as_shape, np.broadcast_to(given, (x.ndim, 2)))]
    if mode == "constant":
        node = _pad_constant(
            x.node, widths, convert(0 if constant_values is None else constant_values, x.dtype)
        )
    elif mode not in assembly.BORDERS:
        raise NotImplementedError(
            f"np.pad has no mode {mode!r} here. Use constant, {', '.join(assembly.BORDERS)}"
        )
    elif constant_values is not None:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: constant_values")
    else:
        node = x.node
        for axis, (before, after) in enumerate(widths):
            node = assembly.extend(node, axis, before, after, mode)
    return Tracer.fresh(node, x.layout.copy_order("A"))


def _nested_integers(value: Any) -> Any:
    return list(map(_nested_integers, value)) if np.iterable(value) else unwrap(value)


def _pad_constant(x: Node, widths: list[tuple[Int, Int]], values: Node) -> Node:
    if values.size == 1:
        return assembly.pad(x, widths, views.reshape(values, ()))
    values = views.broadcast_to(values, (x.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        for side, width in enumerate([(before, 0), (0, after)]):
            one_side = [width if other == axis else (0, 0) for other in range(x.ndim)]
            x = assembly.pad(x, one_side, views.view(values, views.slicing([axis, side])))
    return x


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    x = as_array(a)
    if axis is None:
        return shapes.reshape(roll(shapes.ravel(x), shift, 0), x.sizes)
    node = x.node
    for distance, along in np.broadcast(np.array(symbolic_integers(shift), object), integers(axis)):
        node = assembly.roll(node, distance, as_axis(along, x.ndim))
    return Tracer.fresh(node, x.layout.copy_order())


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    counts = as_shape(reps)
    x = shapes.with_leading_axes(A, len(counts))
    order = x.layout.copy_order() if set(counts) <= {1} else None
    return Tracer.fresh(assembly.tile(x.node, (1,) * (x.ndim - len(counts)) + counts), order)


@implements(np.repeat)
@method("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tracer:
    x, axis = flattened_if(axis, a)
    counts = as_array(repeats, I64)
    require_cast(counts.dtype, I64, "same_kind")
    if counts.ndim > 1:
        raise ValueError("the counts of repeats must have at most one dimension")
    if counts.node.size == 1:
        (count,) = as_shape(counts.astype(I64).reshape(1))
        return Tracer.fresh(assembly.repeat(x.node, count, axis))
    if constants.is_constant(counts.node):
        places = np.arange(operator.index(x.shape[axis]))
        return _rearranged(x, np.repeat(places, constants.value_of(counts.node)), axis)
    return Tracer.fresh(compaction.repeat(x.node, counts.node, axis))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Tracer:
    x, axis = flattened_if(axis, arr)
    kept = np.delete(np.arange(operator.index(x.shape[axis])), plain(obj, "the shape that np.delete gives"))
    return _rearranged(x, kept, axis)


def _rearranged(x: Tracer, positions: Any, axis: int) -> Tracer:
    return Tracer.fresh(indexing.take(x.node, constants.constant(positions), axis))


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    x = as_array(a)
    axis = as_axis(axis, x.ndim)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n > 0 and (prepend is not None or append is not None):
        edge = (*x.sizes[:axis], 1, *x.sizes[axis + 1 :])
        parts = [as_array(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([part if part.sizes else shapes.broadcast_to(part, edge) for part in parts], axis)
    before = (slice(None),) * axis
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype == np.bool_ else later - earlier
    return x


def _matrices(m: Any) -> Node:
    """A vector stands for the square matrix with it in every row."""
    x = as_array(m)
    if not x.sizes:
        raise TypeError("a triangle needs at least one dimension")
    return views.broadcast_to(x.node, x.sizes * 2) if x.ndim == 1 else x.node


implements(np.tril)(lambda m, k=0: Tracer.fresh(assembly.lower_triangle(_matrices(m), unwrap(k))))
implements(np.triu)(lambda m, k=0: Tracer.fresh(assembly.upper_triangle(_matrices(m), unwrap(k))))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Tracer:
    x, offset = as_array(v), unwrap(k)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if x.ndim == 2:
        return shapes.diagonal(x, offset)
    zeros = Full(0, (x.sizes[0] + sizes.greater(offset, -offset),) * 2, x.dtype)
    return Tracer.fresh(Region(views.diagonal_of(zeros.shape, offset, 0, 1)).write(zeros, x.node))


implements(np.diagflat)(lambda v, k=0: diag(shapes.ravel(v), k))

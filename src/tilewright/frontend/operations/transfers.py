"""Taking, putting and filling."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites import indexing, views
from tilewright.composites.checks import checked
from tilewright.frontend.dispatch import attribute, implements, method
from tilewright.frontend.operands import (
    as_array,
    as_mask,
    as_operand,
    as_shape,
    as_target,
    assigned,
    convert,
    deliver,
    flattened_if,
    order_of,
    require_cast,
    sample,
)
from tilewright.frontend.operations.folding import lift_results
from tilewright.frontend.tracer import Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, I64
from tilewright.ir.tensor import IndexMap, Node


@method("fill")
def fill(a: Tracer, value: Any) -> None:
    a.assign(views.reshape(convert(value, a.dtype), ()))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source, mask = as_target(dst), as_operand(src), as_mask(where)
    np.copyto(sample(target), sample(source), casting)
    value = assigned(source, target)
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
    target.assign(assigned(values, target))


@implements(np.put)
@method("put")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    flat = _flat_view(as_target(a))
    positions, values = _positions(ind, flat.size, 0, mode), convert(v, flat.dtype)
    if values.size not in (1, positions.size):
        raise NotImplementedError("np.put can't repeat its values. Give it one, or one for each index")
    target = flat.seen_through(indexing.picking(flat.shape, {0: positions}, 0))
    target.assign(views.reshape(values, () if values.size == 1 else positions.shape))


class Flat:
    """What `x.flat` gives."""

    def __init__(self, array: Tracer) -> None:
        self._view = _flat_view(array)

    def __getitem__(self, key: Any) -> Any:
        return Tracer.fresh(self._view.node)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._view[key] = value

    def __len__(self) -> int:
        return len(self._view)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._view)


attribute("flat")(Flat)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Tracer, ...]:
    sizes, flat = as_shape(shape), as_array(indices)
    require_cast(flat.dtype, I64, "same_kind")
    node = el.cast(flat.node, I64)
    valid = el.both(el.less_equal(0, node), el.less(node, math.prod(sizes)))
    node = checked(node, valid, ValueError, f"an index is out of bounds for an array of shape {sizes}")
    quotients = (el.apply("floor_divide", node, stride) for stride in sym.dense_strides(sizes))
    return tuple(
        Tracer.result(el.apply("remainder", q, size)) for q, size in zip(quotients, sizes, strict=True)
    )


def _from_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda arr, *rest, **keywords: lift_results(
        function(np.broadcast_to(0, np.shape(arr)), *rest, **keywords), ()
    )


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    implements(_function)(_from_shape(_function))

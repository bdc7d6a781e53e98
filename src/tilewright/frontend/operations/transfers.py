"""Taking, putting and filling."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites import guards, indexing, sizes, views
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
    integers,
    order_of,
    require_cast,
    sample,
)
from tilewright.frontend.operations.folding import lift_results, unless_constant
from tilewright.frontend.tracer import Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, I64
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, IndexMap, Node, Shape

OUT_OF_SHAPE = "an index is out of bounds for an array of this shape"


@method("fill")
def fill(a: Tracer, value: Any) -> None:
    a.assign(views.reshape(convert(value, a.dtype), ()))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source, mask = as_target(dst), as_operand(src), as_mask(where)
    np.copyto(sample(target), sample(source), casting)
    value = assigned(source, target)
    target.assign(value if mask is None else el.where(mask, value, target.node))


def _one_or_each(values: Node, shape: Shape, name: str) -> Node:
    if guards.presume_equal(values.size, 1):
        return views.reshape(values, ())
    if guards.decide_equal(values.size, sym.product(shape)) is False:
        raise NotImplementedError(f"{name} can't repeat its values. Give it one, or one for each element")
    return views.reshape(values, shape)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    target, values = as_target(a), as_operand(values)
    if isinstance(values, Tracer):
        values = Tracer.fresh(_one_or_each(values.node, target.sizes, "np.putmask"))
    copyto(target, values, "same_kind", as_array(mask).astype(BOOL).reshape(target.sizes))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    target = as_target(a)
    message = "the array must have two dimensions, or more of equal length"
    if target.ndim < 2:
        raise ValueError(message)
    shape = target.sizes
    length = (
        [sizes.lesser(*shape)] if target.ndim == 2 else sizes.same_shape([[size] for size in shape], message)
    )
    diagonal = target.seen_through(IndexMap.of(length, lambda i: [i] * target.ndim))
    value = convert(val, target.dtype)
    diagonal.assign(views.reshape(value, (value.size,)))


def _as_int64(indices: Any) -> Node:
    array = as_array(indices, I64)
    require_cast(array.dtype, I64, "same_kind")
    return el.cast(array.node, I64)


def _positions(indices: Any, size: Int, axis: int, mode: str = "raise") -> Node:
    node = _as_int64(indices)
    if mode == "raise" or size == 0:
        return indexing.position(node, size, axis)
    if mode not in ("wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    indexing.require_elements(node, size, axis)
    return el.apply("remainder", node, size) if mode == "wrap" else el.minimum(el.maximum(node, 0), size - 1)


@implements(np.take)
@method("take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tracer:
    x, axis = flattened_if(axis, a)
    if any(guards.presume(-size) for size in x.sizes[:axis]):  # NumPy then looks at no index.
        shape = (*x.sizes[:axis], *_as_int64(indices).shape, *x.sizes[axis + 1 :])
        return deliver(Full(0, shape, x.dtype), None, out)
    return deliver(indexing.take(x.node, _positions(indices, x.sizes[axis], axis, mode), axis), None, out)


def _along_axis(arr: Any, indices: Any, axis: Any) -> Tracer:
    x, axis = flattened_if(axis, arr)
    if as_array(indices).dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    return x.seen_through(indexing.picking_along(x.sizes, _positions(indices, x.sizes[axis], axis), axis))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    node = _along_axis(arr, indices, axis).node
    return Tracer.fresh(node, order_of([indices], node.ndim))


def _flat_view(x: Tracer) -> Tracer:
    """Unlike a reshape, this never copies."""
    return x.seen_through(views.reshaping(x.sizes, (sym.product(x.sizes),)))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x = as_target(arr)
    target = _along_axis(_flat_view(x), indices, 0) if axis is None else _along_axis(x, indices, axis)
    target.assign(assigned(values, target))


@implements(np.put)
@method("put")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    flat = _flat_view(as_target(a))
    positions, values = _positions(ind, flat.sizes[0], 0, mode), convert(v, flat.dtype)
    target = flat.seen_through(indexing.picking(flat.sizes, {0: positions}, 0))
    target.assign(_one_or_each(values, positions.shape, "np.put"))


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


def coordinates(indices: Any, size: Int, mode: str, message: str) -> Node:
    """Unlike positions, these don't count from the end, and one that is out of range is a ValueError."""
    if mode != "raise":
        sizes.ensure(size - 1, ValueError, message)
        return _positions(indices, size, 0, mode)
    node = _as_int64(as_array(indices))
    return checked(node, el.both(el.less_equal(0, node), el.less(node, size)), ValueError, message)


@unless_constant(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Tracer:
    shape, indices = as_shape(dims), list(multi_index)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(indices) == len(modes) == len(shape) or order not in ("C", "F"):
        raise ValueError("each dimension needs an index and a mode, and the order must be 'C' or 'F'")
    if (size := guards.example(sym.product(shape))) and size >= 2**63:
        raise ValueError("an array of this shape would be too big")
    flat: Node = Full(0, (), I64)
    for index, length, each in list(zip(indices, shape, modes, strict=True))[:: 1 if order == "C" else -1]:
        flat = el.add(el.multiply(flat, length), coordinates(index, length, each, OUT_OF_SHAPE))
    return Tracer.result(flat)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Tracer, ...]:
    shape = as_shape(shape)
    node = coordinates(indices, sym.product(shape), "raise", OUT_OF_SHAPE)
    quotients = (el.apply("floor_divide", node, stride) for stride in sym.dense_strides(shape))
    return tuple(
        Tracer.result(el.apply("remainder", q, size)) for q, size in zip(quotients, shape, strict=True)
    )


def _from_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda arr, *rest, **keywords: lift_results(
        function(np.broadcast_to(0, integers(np.shape(arr))), *rest, **keywords), ()
    )


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    implements(_function)(_from_shape(_function))

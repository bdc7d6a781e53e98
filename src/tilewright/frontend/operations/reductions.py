"""Reductions and running totals.

They take NumPy's `axis` (tuples too), `keepdims`, `dtype`, `out`, `initial` and `where`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilewright.composites import arithmetic, assembly, constants, reductions, sizes, views
from tilewright.composites import elementwise as el
from tilewright.composites.checks import checked
from tilewright.frontend.dispatch import implements, method
from tilewright.frontend.integers import Integer, unwrap
from tilewright.frontend.layouts import without_axes
from tilewright.frontend.operands import (
    as_array,
    as_axes,
    as_axis,
    as_mask,
    as_target,
    convert,
    deliver,
    flattened_if,
    order_of,
    supported,
)
from tilewright.frontend.operations import shapes
from tilewright.frontend.operations.ufunc_table import NUMPY
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, DType
from tilewright.ir.operators import REDUCERS, identity
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, Node, Scan

REDUCER_OF: dict[np.ufunc, str] = {
    **{getattr(np, name): name for name in REDUCERS},
    np.logical_and: "bitwise_and",
    np.logical_or: "bitwise_or",
    np.logical_xor: "bitwise_xor",
}
REDUCTIONS: dict[np.ufunc, Callable[..., Node]] = {
    **{ufunc: partial(reductions.reduce, reducer) for ufunc, reducer in REDUCER_OF.items()},
    np.fmax: partial(reductions.extreme_ignoring_nan, "maximum"),
    np.fmin: partial(reductions.extreme_ignoring_nan, "minimum"),
    np.logaddexp: reductions.logsumexp,
}


def reduced(node: Node, x: Tracer, axes: Sequence[int], keepdims: Any, out: Any = None) -> Tracer:
    order = order_of([x], x.ndim)
    if keepdims:
        return deliver(views.expand_dims(node, axes), order, out)
    return deliver(node, without_axes(order, axes), out)


def _accumulator(ufunc: np.ufunc, x: Tracer, dtype: Any, out: Any) -> DType:
    given = (None if out is None else as_target(out).dtype, x.dtype, None)
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    return supported(ufunc.resolve_dtypes(given, signature=signature, casting="unsafe", reduction=True)[0])


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    x, mask = as_array(array), as_mask(where)
    axes = () if not x.sizes and axis in (0, -1) else as_axes(axis, x.ndim)
    dtype = _accumulator(ufunc, x, dtype, out)
    if ufunc.identity is None and initial is None:
        message = f"{ufunc.__name__} has no identity, so an empty or masked reduction needs `initial`"
        if mask:
            raise ValueError(message)
        for axis in axes:
            sizes.ensure(x.sizes[axis] - 1, ValueError, message)
    node = REDUCTIONS[ufunc](el.cast(x.node, dtype), axes, mask)
    if initial is not None:
        start, name = views.reshape(convert(initial, dtype), ()), ufunc.__name__
        is_idle = name in ("maximum", "minimum") and constants.uniform_value(start) == identity(name, dtype)
        node = node if is_idle else NUMPY[name](start, node)
    return reduced(node, x, axes, keepdims, out)


def _is_shape(a: Any) -> bool:
    return isinstance(a, list | tuple) and all(type(size) in (int, Integer) for size in a)


def _define_total(ufunc: np.ufunc, name: str, ignoring_nan: object, of_integers: Callable[..., Int]) -> None:
    def total(a: Any, axis: Any = None, *rest: Any, **keywords: Any) -> Tracer:
        # As a formula, np.prod(x.shape) still tells a reshape which size it is.
        if _is_shape(a) and a and axis is None and not rest and not keywords:
            return Tracer.result(sizes.as_node(of_integers(map(unwrap, a))))
        return reduce(ufunc, a, axis, *rest, **keywords)

    implements(getattr(np, name))(method(name)(total))
    implements(ignoring_nan)(
        lambda a, *rest, **keywords: total(_nan_as(ufunc.identity, a), *rest, **keywords)
    )


def _without_dtype(ufunc: np.ufunc, dtype: DType | None = None) -> Callable[..., Tracer]:
    def total(a: Any, axis: Any = None, *rest: Any, **keywords: Any) -> Tracer:
        return reduce(ufunc, a, axis, dtype, *rest, **keywords)

    return total


def _nan_as(value: Any, a: Any) -> Tracer:
    x = as_array(a)
    if not dtypes.is_float(x.dtype):
        return x
    return Tracer.fresh(el.where(arithmetic.isnan(x.node), value, x.node), x.layout.copy_order())


_define_total(np.add, "sum", np.nansum, sym.total)
_define_total(np.multiply, "prod", np.nanprod, sym.product)
implements(np.max, np.amax)(method("max")(_without_dtype(np.maximum)))
implements(np.min, np.amin)(method("min")(_without_dtype(np.minimum)))
implements(np.any)(method("any")(_without_dtype(np.logical_or, BOOL)))
implements(np.all)(method("all")(_without_dtype(np.logical_and, BOOL)))
implements(np.nanmax)(_without_dtype(np.fmax))
implements(np.nanmin)(_without_dtype(np.fmin))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    top, bottom = (reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return np.subtract(top, bottom, out=out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tracer:
    return reduce(np.add, as_array(a).astype(BOOL), axis, keepdims=keepdims)


def _define_position(reducer: str, name: str, worst: float) -> None:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tracer:
        x, along = flattened_if(axis, a)
        sizes.ensure(x.sizes[along] - 1, ValueError, f"attempt to get {name} of an empty sequence")
        node = reductions.position_of_extreme(reducer, x.node, along)
        if keepdims:
            node = views.expand_dims(node, range(as_array(a).ndim) if axis is None else [along])
        return deliver(node, None, out)

    def position_ignoring_nan(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tracer:
        x = as_array(a)
        node = position(_nan_as(worst, x), axis, keepdims=keepdims).node
        has_numbers = reduce(np.logical_or, x == x, axis, keepdims=keepdims).node
        return deliver(checked(node, has_numbers, ValueError, "All-NaN slice encountered"), None, out)

    implements(getattr(np, name))(method(name)(position))
    implements(getattr(np, f"nan{name}"))(position_ignoring_nan)


_define_position("maximum", "argmax", -math.inf)
_define_position("minimum", "argmin", math.inf)


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Tracer:
    x = as_array(array)
    values = el.cast(x.node, _accumulator(ufunc, x, dtype, out))
    return deliver(Scan(REDUCER_OF[ufunc], values, as_axis(axis, x.ndim)), order_of([x], x.ndim), out)


def _define_running(ufunc: np.ufunc, name: str) -> None:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tracer:
        return accumulate(ufunc, *flattened_if(axis, a), dtype, out)

    def cumulative(
        x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
    ) -> Tracer:
        if axis is None and as_array(x).ndim > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        if not include_initial:
            return running(x, axis, dtype, out)
        node = running(x, axis, dtype).node
        widths = [(int(other == as_axis(axis or 0, node.ndim)), 0) for other in range(node.ndim)]
        return deliver(assembly.pad(node, widths, Full(ufunc.identity, (), node.dtype)), None, out)

    implements(getattr(np, f"cum{name}"))(method(f"cum{name}")(running))
    implements(getattr(np, f"cumulative_{name}"))(cumulative)
    implements(getattr(np, f"nancum{name}"))(
        lambda a, *rest, **keywords: running(_nan_as(ufunc.identity, a), *rest, **keywords)
    )


_define_running(np.add, "sum")
_define_running(np.multiply, "prod")


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = shapes.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(shapes.moveaxis(x, axis if np.ndim(x) > 1 else 0, -1))
    return (widths * (heights[..., 1:] + heights[..., :-1]) / 2.0).sum(-1)


@implements(np.trace)
@method("trace")
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Tracer:
    return reduce(np.add, shapes.diagonal(a, offset, axis1, axis2), -1, dtype, out)


implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))

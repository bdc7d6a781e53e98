"""Statistics.

They take NumPy's `axis`, `keepdims`, `dtype`, `out`, `where` and `ddof`. A variance takes two passes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites import guards, reductions, sizes, views
from tilewright.composites.checks import checked
from tilewright.frontend.dispatch import implements, method, scipy_function
from tilewright.frontend.operands import (
    as_array,
    as_axes,
    as_mask,
    convert,
    dtype_from,
    order_of,
    plain,
    supported,
)
from tilewright.frontend.operations import joining, shapes
from tilewright.frontend.operations.reductions import reduce, reduced
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import F64
from tilewright.ir.tensor import Node


def _as_floats(x: Tracer, dtype: Any = None) -> Node:
    dtype = (x.dtype if dtypes.is_float(x.dtype) else F64) if dtype is None else supported(dtype)
    if not dtypes.is_float(dtype):
        raise NotImplementedError(
            f"an average can't be taken in {dtype}. Use a float, and convert the result"
        )
    return el.cast(x.node, dtype)


def _mean_by(composite: Callable[..., Node]) -> Callable[..., Tracer]:
    def mean(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> Tracer:
        x = as_array(a)
        axes = as_axes(axis, x.ndim)
        return reduced(composite(_as_floats(x, dtype), axes, as_mask(where)), x, axes, keepdims, out)

    return mean


def _spread_by(composite: Callable[..., Node], root: bool) -> Callable[..., Tracer]:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Tracer:
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        x = as_array(a)
        axes, values = as_axes(axis, x.ndim), _as_floats(x, dtype)
        centre = None if mean is None else convert(mean, values.dtype)
        lost = float(plain(ddof if correction is None else correction, "ddof"))
        variance = composite(values, axes, lost, as_mask(where), centre)
        return reduced(el.sqrt(variance) if root else variance, x, axes, keepdims, out)

    return spread


mean = implements(np.mean)(method("mean")(_mean_by(reductions.mean)))
implements(np.var)(method("var")(_spread_by(reductions.variance, root=False)))
implements(np.std)(method("std")(_spread_by(reductions.variance, root=True)))
implements(np.nanmean)(_mean_by(reductions.mean_ignoring_nan))
implements(np.nanvar)(_spread_by(reductions.variance_ignoring_nan, root=False))
implements(np.nanstd)(_spread_by(reductions.variance_ignoring_nan, root=True))


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    x = as_array(a)
    axes = as_axes(axis, x.ndim)
    if weights is None:
        result = mean(x, axes, keepdims=keepdims)
        total = el.as_node(sym.product(x.sizes[axis] for axis in axes), result.dtype)
    else:
        w = as_array(weights)
        if w.ndim != x.ndim or not all(map(guards.presume_equal, w.sizes, x.sizes)):
            message, error = (
                "the weights must fit the array, or its `axis`",
                TypeError if axis is None else ValueError,
            )
            sizes.same_shape([w.sizes, [x.sizes[axis] for axis in axes]], message, error)
            w = w.seen_through(views.relabelling(w.sizes, axes, range(x.ndim)))
        dtype = supported(np.result_type(x.dtype, w.dtype, *[F64] * (x.dtype.kind in "biu")))
        total = reduce(np.add, w, axes, dtype, keepdims=keepdims).node
        total = checked(
            total, el.not_equal(total, 0), ZeroDivisionError, "Weights sum to zero, can't be normalized"
        )
        result = reduce(np.add, np.multiply(x, w, dtype=dtype), axes, keepdims=keepdims) / Tracer.result(
            total
        )
    return (result, Tracer.result(views.broadcast_to(total, result.sizes))) if returned else result


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    given = [as_array(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ValueError("the observations have more than 2 dimensions")
    rows = joining.concatenate(
        [x.T if x.ndim == 2 and not rowvar else shapes.atleast_2d(x) for x in given], dtype=F64
    )
    centred = rows - mean(rows, 1, keepdims=True)
    lost = (not bias) if ddof is None else ddof
    return (centred @ centred.T / np.maximum(rows.shape[1] - lost, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if not covariance.sizes:
        return covariance / covariance
    deviation = np.sqrt(covariance.diagonal())
    return (covariance / deviation[:, None] / deviation).clip(-1, 1)


def _define_normalised(composite: Callable[[Node, Sequence[int]], Node]) -> None:
    @scipy_function(composite.__name__)
    def normalised(x: Any, axis: Any = None) -> Tracer:
        array = as_array(x)
        values = el.cast(array.node, dtype_from(np.exp, array))
        axes = as_axes(axis, array.ndim)
        for size in (array.sizes[axis] for axis in axes):
            sizes.ensure(size - 1, ValueError, "an empty axis can't be normalised")
        return Tracer.result(composite(values, axes), order_of([array], array.ndim))


_define_normalised(reductions.softmax)
_define_normalised(reductions.log_softmax)


@scipy_function("logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tracer:
    x = as_array(a)
    axes = as_axes(axis, x.ndim)
    return reduced(reductions.logsumexp(_as_floats(x), axes), x, axes, keepdims)

"""Medians and quantiles.

A quantile takes no `weights`, and every `method` but inverted_cdf, averaged_inverted_cdf and
closest_observation.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.composites import arithmetic, indexing, reductions, sorting, views
from tilewright.composites import elementwise as el
from tilewright.composites.checks import require
from tilewright.frontend.dispatch import implements
from tilewright.frontend.operands import as_array, as_axes, as_operand, convert, deliver, dtype_from
from tilewright.frontend.operations.folding import unless_constant
from tilewright.frontend.operations.reductions import reduced
from tilewright.frontend.operations.statistics import mean
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I64
from tilewright.ir.tensor import Node


def _as_rows(x: Tracer, axes: Sequence[int]) -> Node:
    """`x`, with `axes` made into one last axis."""
    others = [other for other in range(x.ndim) if other not in axes]
    moved = views.view(x.node, views.transposing(x.sizes, [*others, *axes]))
    return views.reshape(moved, (*moved.shape[: len(others)], sym.product(moved.shape[len(others) :])))


def _unless_nan(result: Node, x: Tracer, axes: Sequence[int]) -> Node:
    if not dtypes.is_float(x.dtype):
        return result
    return el.where(reductions.reduce("bitwise_or", arithmetic.isnan(x.node), axes), np.nan, result)


@implements(np.median)
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False
) -> Tracer:
    x = as_array(a)
    axes = as_axes(axis, x.ndim)
    result = mean(Tracer.fresh(sorting.middle(_as_rows(x, axes))), -1).node
    return reduced(_unless_nan(result, x, axes), x, axes, keepdims, out)


@implements(np.nanmedian)
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False
) -> Tracer:
    x = as_array(a)
    axes = as_axes(axis, x.ndim)
    rows = _as_rows(x, axes)
    last = rows.ndim - 1
    numbers = views.expand_dims(reductions.count_true(el.equal(rows, rows), [last]), [last])
    off_centre = el.subtract(el.iota(rows.shape, lambda *index: 2 * index[-1] + 1), numbers)
    is_middle = Tracer.fresh(el.less_equal(el.absolute(off_centre), 1))
    result = mean(Tracer.fresh(sorting.sort(rows, last)), -1, where=is_middle).node
    return reduced(result, x, axes, keepdims, out)


def _plotting_position(alpha: float, beta: float) -> Callable[[Any, Any], Any]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


# Where quantile q lies among n sorted elements. An integer picks one, and a float lies between two.
PLACES: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "lower": lambda n, q: np.floor((n - 1) * q).astype(I64),
    "higher": lambda n, q: np.ceil((n - 1) * q).astype(I64),
    "nearest": lambda n, q: np.around((n - 1) * q).astype(I64),
    "midpoint": lambda n, q: 0.5 * (np.floor((n - 1) * q) + np.ceil((n - 1) * q)),
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _at_places(rows: Node, places: Any, dtype: dtypes.DType) -> Node:
    """What the sorted rows hold at `places`, whose dimensions come first."""
    last, length = rows.ndim - 1, rows.shape[-1]
    ordered = sorting.sort(rows, last)
    indexing.require_elements(places.node, length, 0)

    def at(place: Any) -> Any:
        position = el.maximum(el.minimum(convert(place, I64), length - 1), 0)
        return Tracer.fresh(indexing.picking(rows.shape, {last: position}, 0).read(ordered))

    if not dtypes.is_float(places.dtype):
        return convert(at(places), dtype)
    whole = np.floor(places)
    below, above = at(whole), at(whole + 1)
    share, rise = (places - whole)[(..., *[None] * last)], (above - below).astype(dtype)
    # From the nearer end, so that both ends are met exactly.
    return convert(
        np.where(share < 0.5, below + rise * share.astype(dtype), above - rise * (1 - share).astype(dtype)),
        dtype,
    )


def _define_quantile(function: Callable[..., Any], whole: int) -> None:
    @unless_constant(function)
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: Any = False,
    ) -> Tracer:
        x, shares = as_array(a), as_array(q) if whole == 1 else as_array(q) / whole
        axes, dtype = as_axes(axis, x.ndim), dtype_from(function, x, as_operand(q), method=method)
        if method not in PLACES:
            raise NotImplementedError(f"the method {method!r} isn't supported. Use {', '.join(PLACES)}")
        message = f"{function.__name__.title()}s must be in the range [0, {whole}]"
        require(((shares >= 0) & (shares <= 1)).all().node, ValueError, message)
        rows = Tracer.fresh(_as_rows(x, axes))
        result = _unless_nan(_at_places(rows.node, PLACES[method](rows.shape[-1], shares), dtype), x, axes)
        return deliver(
            views.expand_dims(result, [shares.ndim + axis for axis in axes if keepdims]), None, out
        )


_define_quantile(np.quantile, 1)
_define_quantile(np.percentile, 100)

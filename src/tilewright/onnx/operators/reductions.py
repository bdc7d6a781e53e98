"""Reductions and running totals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.ir import dtypes
from tilewright.layers.arrays import widened
from tilewright.onnx.operators.elementwise import cast
from tilewright.onnx.table import define
from tilewright.onnx.values import known_axes


def log_sum_exp_parts(x: Any, axis: Any) -> tuple[Any, Any]:
    """The maximum, and what the others add to it. Kept apart from its 1, a small sum keeps its digits."""
    top = x.max(axis, keepdims=True, initial=-np.inf)
    others = np.where(x == top, 0, np.exp(x - top)).sum(axis, keepdims=True)
    return top, np.log1p(others + ((x == top).sum(axis, x.dtype, keepdims=True) - 1))


def _log_sum_exp(x: Any, axis: Any, keepdims: bool) -> Any:
    total = np.add(*log_sum_exp_parts(x if dtypes.is_float(x.dtype) else x.astype(np.float64), axis))
    return total if keepdims else np.squeeze(total, axis)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, **along: np.abs(x).sum(**along),
    "ReduceL2": lambda x, **along: np.sqrt(np.square(x).sum(**along)),
    "ReduceLogSum": lambda x, **along: np.log(x.sum(**along)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda x, **along: x.max(**along, initial=dtypes.limits(x.dtype)[0]),
    "ReduceMean": np.mean,
    "ReduceMin": lambda x, **along: x.min(**along, initial=dtypes.limits(x.dtype)[1]),
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **along: np.square(x).sum(**along),
}


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Any:
        axis = (() if axes is None else known_axes(axes)) or (() if noop_with_empty_axes else None)
        return cast(function(widened(x), axis=axis, keepdims=bool(keepdims)), x.dtype)

    return apply


def _place_of(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
        places = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - places if select_last_index else places

    return apply


def _running(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, axis: Any, exclusive: int, reverse: int) -> Any:
        (axis,) = known_axes(axis)
        rows = np.moveaxis(widened(x), axis, -1)[..., :: -1 if reverse else 1]
        totals = function(rows, axis=-1, dtype=rows.dtype, include_initial=bool(exclusive))
        totals = totals[..., :-1] if exclusive else totals
        return cast(np.moveaxis(totals[..., :: -1 if reverse else 1], -1, axis), x.dtype)

    return apply


define(**{name: _reduction(function) for name, function in _REDUCTIONS.items()})
define(
    ArgMax=_place_of(np.argmax),
    ArgMin=_place_of(np.argmin),
    CumSum=_running(np.cumulative_sum),
    CumProd=_running(np.cumulative_prod),
)

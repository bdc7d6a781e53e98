"""Reductions, running totals and sorts."""

import functools
import math
from typing import Any

import numpy as np

from tilewright.ir.dtypes import BOOL, computed_as
from tilewright.layers.arrays import along, arange, greater, widened
from tilewright.layers.indexing import ranking, top_k
from tilewright.torch.aten.table import Rule, axes_of, cast, lowers
from tilewright.torch.examples import dtype_of


def _accumulated(node: Any, x: Any) -> Any:
    return widened(cast(x, dtype_of(node)))


def _total(reduce: Rule, node: Any, x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return reduce(_accumulated(node, x), axes_of(x, dim), computed_as(dtype_of(node)), keepdims=keepdim)


def _reduced(reduce: Rule, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return reduce(x, axes_of(x, dim), keepdims=keepdim)


def _truth(reduce: Rule, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Here alone, an empty list means no dimensions."""
    return cast(x, BOOL) if dim == [] else _reduced(reduce, x, dim, keepdim)


def _place(find: Rule, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    return find(x, dim if x.ndim else None, keepdims=keepdim)


def _extreme(reduce: Rule, find: Rule, x: Any, dim: int, keepdim: bool = False) -> Any:
    return _reduced(reduce, x, dim, keepdim), lambda: _place(find, x, dim, keepdim)


def _running(accumulate: Rule, node: Any, x: Any, dim: int, dtype: Any = None) -> Any:
    return accumulate(_accumulated(node, x), dim, computed_as(dtype_of(node))) if x.ndim else x


def _running_extreme(extreme: np.ufunc, x: Any, dim: int) -> Any:
    """Of equal elements the latest counts, and so does the latest NaN."""
    if not x.ndim:
        return x, 0
    values, places = extreme.accumulate(x, dim), along(arange(x.shape[dim]), dim, x.ndim)
    return values, lambda: np.maximum.accumulate(np.where((x == values) | (x != x), places, 0), dim)


for _name in ("sum", "prod", "mean"):
    lowers(_name, with_node=True)(functools.partial(_total, getattr(np, _name)))
for _name in ("any", "all"):
    lowers(_name)(functools.partial(_truth, getattr(np, _name)))
for _name in ("max", "min"):
    _reduce, _find = getattr(np, _name), getattr(np, f"arg{_name}")
    lowers(f"a{_name} {_name}.default")(functools.partial(_reduced, _reduce))
    lowers(f"arg{_name}")(functools.partial(_place, _find))
    lowers(f"{_name}.dim")(functools.partial(_extreme, _reduce, _find))
    lowers(f"cum{_name}")(functools.partial(_running_extreme, getattr(np, f"{_name}imum")))
for _name in ("cumsum", "cumprod"):
    lowers(_name, with_node=True)(functools.partial(_running, getattr(np, _name)))


@lowers("var_mean.correction")
def variance_and_mean(x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    axes, wide = axes_of(x, dim), widened(x)
    mean = wide.mean(axes, keepdims=True)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    squares = np.square(wide - mean).sum(axes, keepdims=keepdim)
    divisor = greater(freedom, 0) if isinstance(freedom, int) else np.maximum(freedom, 0)
    return squares / cast(divisor, wide.dtype), mean.reshape(squares.shape)


lowers("var.correction")(lambda *args, **named: variance_and_mean(*args, **named)[0])


@lowers("sort.default sort.stable")
def sort(x: Any, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    if not x.ndim:
        return x, 0
    order = ranking(x, dim, descending)
    return (lambda: np.take_along_axis(x, order, dim)), order


@lowers("topk")
def top(x: Any, count: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return top_k(x, count, dim, largest) if x.ndim else (x, 0)

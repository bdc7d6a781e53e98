"""Choosing, rounding and comparing.

`np.allclose` and `np.array_equal` give a NumPy bool, where NumPy gives a Python one.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.composites import arithmetic, indexing, sizes, views
from tilewright.composites import elementwise as el
from tilewright.frontend.dispatch import implements, method
from tilewright.frontend.integers import Integer, wrap
from tilewright.frontend.operands import (
    as_array,
    as_operand,
    as_target,
    convert,
    deliver,
    dtype_from,
    order_of,
    promoted,
    require_cast,
)
from tilewright.frontend.operations.compaction import nonzero
from tilewright.frontend.operations.folding import unless_constant
from tilewright.frontend.operations.transfers import coordinates
from tilewright.frontend.traced import is_python_number
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, F64, I64, DType, Number
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node


def _choice(operand: Any, dtype: DType) -> Node:
    """np.where has its own rule for a Python int that doesn't fit."""
    if type(operand) is int:
        operand = np.where(True, operand, np.zeros((), dtype))
    elif type(operand) is Integer:
        operand = as_array(operand)
    return convert(operand, dtype)


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    mask, operands = as_array(condition), list(map(as_operand, choices))
    dtype = promoted(*operands)
    node = el.where(convert(mask, BOOL), *(_choice(x, dtype) for x in operands))
    return Tracer.fresh(node, order_of([mask, *operands], node.ndim))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    masks, choices = list(map(as_array, condlist)), list(map(as_operand, choicelist))
    if len(masks) != len(choices) or not masks:
        raise ValueError("np.select needs as many choices as conditions, and at least one")
    if any(mask.dtype != BOOL for mask in masks):
        raise TypeError("the conditions of np.select must be boolean arrays")
    dtype = promoted(*choices, as_operand(default))
    node = _choice(default, dtype)
    for mask, choice in zip(masks[::-1], choices[::-1], strict=True):
        node = el.where(mask.node, _choice(choice, dtype), node)
    return Tracer.fresh(node)


@method("choose")
@unless_constant(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Tracer:
    index, table = as_array(a), as_array(choices) if hasattr(choices, "ndim") else None
    require_cast(index.dtype, I64, "safe")
    options = list(map(as_operand, choices)) if table is None else []
    count = len(options) if table is None else table.sizes[0]
    sizes.ensure(count - 1, ValueError, "there is nothing to choose from")
    places = coordinates(index, count, mode, "invalid entry in choice array")
    if table is None:
        dtype = promoted(*options)
        node = _choice(options[0], dtype)
        for number, option in enumerate(options):
            node = el.where(el.equal(places, number), _choice(option, dtype), node)
        return deliver(node, order_of([index, *options], node.ndim), out)
    shape = views.broadcast_shape(places.shape, table.sizes[1:])
    rows = views.expand_dims(table.node, range(1, len(shape) - table.ndim + 2))
    picked = indexing.picking_along(rows.shape, views.broadcast_to(places, (1, *shape)), 0).read(rows)
    return deliver(views.reshape(picked, shape), None, out)


@method("clip")
def _clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Tracer:
    x = as_array(a)
    low, high = (None if bound is None else as_operand(bound) for bound in (min, max))
    dtype = dtype_from(np.clip, x, low, high)
    least, greatest = dtypes.limits(dtype)
    node = convert(x, dtype)
    if low is not None and not (type(low) is int and low <= least):
        node = el.maximum(node, convert(_saturated(low, dtype, sym.maximum, least), dtype))
    if high is not None and not (type(high) is int and high >= greatest):
        node = el.minimum(node, convert(_saturated(high, dtype, sym.minimum, greatest), dtype))
    return deliver(node, order_of([x, low, high], node.ndim), out, "same_kind")


def _saturated(bound: Any, dtype: DType, clamp: Callable[[Int, Int], Int], limit: Number) -> Any:
    """A Python int beyond the dtype's range clips nothing."""
    is_narrowed = type(bound) is Integer and dtype.kind in "iu" and abs(limit) < 2**32
    return wrap(clamp(bound.value, int(limit))) if is_narrowed else bound


@implements(np.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Tracer:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("`min` and `max` can't be given along with `a_min` and `a_max`")
    return _clip_method(a, min if a_min is None else a_min, max if a_max is None else a_max, out)


@implements(np.round, np.around)
@method("round")
def around(a: Any, decimals: Any = 0, out: Any = None) -> Tracer:
    x, digits = as_array(a), operator.index(decimals)
    dtype = dtype_from(np.round, x, decimals=digits)
    node = convert(x, dtype if dtypes.is_float(dtype) or digits >= 0 else F64)
    if dtypes.is_float(node.dtype) and digits == 0:
        node = el.apply("rint", node)
    elif dtypes.is_float(node.dtype):
        scale, unscale = (el.multiply, el.divide) if digits > 0 else (el.divide, el.multiply)
        factor = convert(10.0 ** abs(digits), node.dtype)
        node = unscale(el.apply("rint", arithmetic.astype(scale(node, factor), node.dtype)), factor)
    return deliver(el.cast(node, dtype), x.layout.copy_order("A" if digits else "K"), out, "same_kind")


implements(np.fix)(lambda x, out=None: np.trunc(as_array(x), out=out))
implements(np.isposinf)(lambda x, out=None: np.equal(as_array(x), math.inf, out=out))
implements(np.isneginf)(lambda x, out=None: np.equal(as_array(x), -math.inf, out=out))


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tracer:
    array = as_array(x)
    original = node = array.node
    if issubclass(array.dtype.type, np.inexact):
        largest = float(dtypes.float_format(array.dtype).max)
        node = el.where(arithmetic.isnan(original), convert(nan, array.dtype), node)
        for infinity, given in ((math.inf, posinf), (-math.inf, neginf)):
            value = math.copysign(largest, infinity) if given is None else given
            node = el.where(el.equal(original, infinity), convert(value, array.dtype), node)
    return deliver(node, array.layout.copy_order(), None if copy or not array.ndim else as_target(x))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = as_operand(a), as_operand(b)
    y = y * 1.0 if is_python_number(y) else y.astype(promoted(y, 1.0), copy=False)
    close = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | np.equal(x, y)
    return close | np.isnan(x) & np.isnan(y) if equal_nan else close


implements(np.allclose)(lambda *args, **keywords: isclose(*args, **keywords).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = as_array(a1), as_array(a2)
    return x.shape == y.shape and ((x == y) | (x != x) & (y != y) if equal_nan else x == y).all()


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    found = (as_array(element)[..., None] == as_array(test_elements).ravel()).any(-1)
    return Tracer.fresh((~found if invert else found).node)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = math.pi * as_array(x)
    return Tracer.result(where(angle == 0, 1, np.sin(angle) / angle).node, order_of([angle], angle.ndim))


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    points = as_array(x)
    total: Any = Tracer.fresh(views.broadcast_to(convert(0, points.dtype), points.sizes))
    for coefficient in as_array(p):
        total = total * points + coefficient
    return total

"""Constructors, copies and conversions."""

import math
from typing import Any

import numpy as np

from tilewright.composites import arithmetic, assembly, constants, sizes, slices, views
from tilewright.composites import elementwise as el
from tilewright.frontend.copying import as_copy
from tilewright.frontend.dispatch import constructor, implements, method
from tilewright.frontend.floats import TracedFloat
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.layouts import Order, named_order
from tilewright.frontend.operands import (
    as_array,
    as_operand,
    as_shape,
    convert,
    dtype_from,
    plain,
    require_cast,
    supported,
)
from tilewright.frontend.operations import shapes
from tilewright.frontend.operations.folding import fold, unless_constant
from tilewright.frontend.traced import Traced, is_parameter
from tilewright.frontend.tracer import ScalarOrArray, ScalarTracer, Tracer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import DType
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, Node, Shape


def _filled(shape: Shape, value: Any, dtype: DType, order: Order) -> Tracer:
    """A value of None leaves the contents undefined."""
    node = Full(None, shape, dtype) if value is None else views.broadcast_to(convert(value, dtype), shape)
    return Tracer.fresh(node, order)


@constructor(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Tracer:
    shape, dtype = as_shape(shape), as_array(fill_value).dtype if dtype is None else supported(dtype)
    return _filled(shape, fill_value, dtype, named_order(order, len(shape)))


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tracer:
    x = as_array(a)
    shape = x.sizes if shape is None else as_shape(shape)
    same_rank = len(shape) == x.ndim
    layout = (
        x.layout.copy_order(order) if same_rank else named_order("F" if order == "F" else "C", len(shape))
    )
    return _filled(shape, fill_value, x.dtype if dtype is None else supported(dtype), layout)


def _define_filled(name: str, value: int | None) -> None:
    @constructor(getattr(np, name))
    def new(shape: Any, dtype: Any = None, order: str = "C") -> Tracer:
        return full(shape, value, supported(dtype), order)

    implements(getattr(np, f"{name}_like"))(
        lambda a, *rest, **keywords: full_like(a, value, *rest, **keywords)
    )


_define_filled("empty", None)
_define_filled("zeros", 0)
_define_filled("ones", 1)


@constructor(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    """Whole numbers become a formula of the index, which the compiler can reason about."""
    ends = [0 if start is None else start, stop] if stop is not None else [0, start]
    bounds = [*ends, 1 if step is None else step]
    if any(isinstance(x, Traced) and not is_parameter(x.node) for x in bounds):
        return _traced_range(bounds, dtype)
    start, stop, step = plain(bounds, "the length of np.arange")
    if step == 0 or not all(math.isfinite(n) and n % 1 == 0 for n in (start, stop, step)):
        return fold(np.arange, start, stop, step, dtype=dtype)
    element = supported(np.arange(start * 0, stop * 0, step, dtype=dtype).dtype)
    numbers = range(int(start), int(stop), int(step))
    if not numbers or not _holds_exactly(element, numbers[0]) or not _holds_exactly(element, numbers[-1]):
        return fold(np.arange, start, stop, step, dtype=element)
    return _counting(numbers.start, len(numbers), numbers.step, element)


def _counting(start: Int, length: Int, step: Int, dtype: DType) -> Tracer:
    return Tracer.fresh(el.cast(el.iota((length,), lambda i: start + i * step), dtype))


def _traced_range(bounds: list[Any], dtype: Any) -> Any:
    element = supported(np.arange(*(as_array(x).dtype.type(1) for x in bounds), dtype=dtype).dtype)
    bounds = [int(x) if type(x) is float and x.is_integer() else x for x in bounds]
    if all(as_array(x).dtype.kind in "iu" for x in bounds):
        start, stop, step = map(unwrap, bounds)
        length = slices.range_length(start, stop, step, ZeroDivisionError, "division by zero")
        return _counting(start, length, step, element)
    floats: list[Any] = [TracedFloat(views.reshape(convert(x, dtypes.F64), ())) for x in bounds]
    first, end, gap = floats
    length = sizes.as_size(unwrap(math.ceil((end - first) / gap)))
    # NumPy rounds the first two elements, and goes on by their difference.
    origin, second = (asarray(x, element) for x in (first, first + gap))
    return origin + _counting(0, length, 1, element) * (second - origin)


def _holds_exactly(dtype: DType, number: int) -> bool:
    least, greatest = dtypes.limits(dtype)
    digits = dtypes.float_format(dtype).nmant + 1 if dtypes.is_float(dtype) else 63
    return least <= number <= greatest and abs(number) < 2**digits


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    ends = as_operand(start), as_operand(stop)
    (count,), computed = as_shape(num), dtype_from(np.linspace, *ends)
    if isinstance(count, int) and all(constants.is_constant(as_array(end).node) for end in ends):
        return fold(np.linspace, start, stop, count, endpoint, dtype=dtype)
    first, last = (asarray(end, computed) for end in ends)
    span = last - first
    places = _counting(0, count, 1, computed).reshape(count, *[1] * span.ndim)
    intervals = wrap(sym.maximum(count - int(endpoint), 1))
    # Rounded at each step as NumPy does, since values are compared with such points.
    step = (span.astype(computed) / intervals).astype(computed)
    points = np.where((step == 0).any(), places / intervals * span, places * step).astype(computed) + first
    if endpoint:
        points = np.where(places == intervals, last, points)
    return (
        points
        if dtype is None
        else (np.floor(points) if supported(dtype).kind in "iu" else points).astype(dtype)
    )


def _matrix_shape(rows: Any, columns: Any) -> Shape:
    return as_shape((rows, rows if columns is None else columns))


def _ones_where(mask: Node, dtype: Any) -> Node:
    return mask if supported(dtype) == dtypes.BOOL else el.where(mask, Full(1, (), supported(dtype)), 0)


@constructor(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C") -> Tracer:
    mask = assembly.on_diagonal(_matrix_shape(N, M), unwrap(k))
    return Tracer.fresh(_ones_where(mask, dtype), named_order(order, 2))


constructor(np.identity)(lambda n, dtype=None: eye(n, dtype=dtype))


@constructor(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tracer:
    return Tracer.fresh(_ones_where(assembly.up_to_diagonal(_matrix_shape(N, M), unwrap(k)), dtype))


@unless_constant(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Tracer:
    row = as_array(x)
    if row.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    (count,) = row.sizes if N is None else as_shape(N)
    factors: Any = np.where(
        _counting(0, count, 1, dtypes.I64) > 0, row.astype(dtype_from(np.vander, row))[:, None], 1
    )
    return Tracer.fresh(factors.cumprod(1)[:, :: 1 if increasing else -1].node)


def _converted(x: Tracer, dtype: DType | None, order: str | None, copy: bool | None) -> Tracer:
    """`copy` is as in np.array: None copies only where that is needed."""
    layout, letter = x.layout, (order or "K").upper()
    fits = {"C": layout.c_contiguous, "F": layout.f_contiguous}.get(letter, True)
    may_share = not copy and (dtype is None or dtype == x.dtype) and not isinstance(x, ScalarTracer)
    if may_share and fits:
        return x
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    node = x.node if dtype is None else arithmetic.astype(x.node, dtype)
    fresh = Tracer.fresh(node, layout.copy_order(letter))
    if may_share:
        return as_copy(x, fresh, (x.T if letter == "F" else x).layout)
    return x.may_share_with(fresh) if type(x) is ScalarOrArray and not copy else fresh


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Tracer:
    dtype = None if dtype is None else supported(dtype)
    x = as_array(object, dtype)
    is_shared = x is object or x.storage.is_argument
    return shapes.with_leading_axes(_converted(x, dtype, order, copy if is_shared else True), ndmin)


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Tracer:
    return array(a, dtype, copy=copy, order=order)


implements(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
implements(np.copy)(lambda a, order="K", subok=False: array(a, order=order))


@method("copy")
def _copy_method(a: Tracer, order: str = "C") -> Tracer:
    return a if isinstance(a, ScalarTracer) else array(a, order=order)


@method("astype")
def astype(
    a: Tracer, dtype: Any, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
) -> Tracer:
    require_cast(a.dtype, supported(dtype), casting)
    result = _converted(a, supported(dtype), order, copy or None)
    return Tracer.result(result.node) if isinstance(a, ScalarTracer) else result


implements(np.astype)(lambda x, dtype, /, *, copy=True: astype(as_array(x), dtype, copy=copy))

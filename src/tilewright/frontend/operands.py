"""Turns whatever the user passes to an operation into tracers, nodes, dtypes and axes."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tilewright.composites import assembly, constants, guards, sizes, views
from tilewright.composites import elementwise as el
from tilewright.frontend.diagnostics import OUTSIDE
from tilewright.frontend.integers import Integer, unwrap
from tilewright.frontend.layouts import Layout, Order, common_order
from tilewright.frontend.traced import Traced, TracedNumber, is_python_number
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array, DType, Number
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node, Shape

# Python's numbers stay as they are until the operation's dtype is known.
Operand: TypeAlias = Tracer | TracedNumber | Number


def supported(dtype: Any) -> DType:
    if (own := dtypes.supported(dtype := np.dtype(dtype))) is None:
        raise NotImplementedError(
            f"the dtype {dtype} isn't supported. Use bool, an integer, or a float of at most 64 bits"
        )
    return own


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


class Outsider:
    """Stands for an object from outside the trace. Each call converts some of those to arrays, whole."""

    __slots__ = ()

    def _converter(self) -> Callable[[DType | None], Tracer] | None:
        raise NotImplementedError


def _converter_of(value: object) -> Callable[[DType | None], Tracer] | None:
    kind = type(value)
    return kind._converter(value) if issubclass(kind, Outsider) else None  # type: ignore[arg-type]


def holds_traced(value: Any) -> bool:
    if isinstance(value, Traced) or _converter_of(value):
        return True
    return isinstance(value, list | tuple) and any(map(holds_traced, value))


def lift(array: Array) -> Tracer:
    """A traced array of a plain one's present contents."""
    node = constants.constant(array.view(supported(array.dtype)))
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Tracer.fresh(node, Layout(array.shape, strides).copy_order())


def as_array(value: Any, dtype: DType | None = None) -> Tracer:
    """Anything that np.asarray takes. `dtype` applies only to what isn't an array yet."""
    if isinstance(value, Tracer):
        return value
    if isinstance(value, TracedNumber):
        if type(value) is Integer and dtype is not None and dtype.kind in "iu":
            _require_fit(value.value, dtype)
        return Tracer.result(el.cast(value.node, dtype or value.node.dtype))
    if converter := _converter_of(value):
        return converter(dtype)
    if isinstance(value, list | tuple) and holds_traced(value):
        items = [as_array(item, dtype) for item in value]
        dtype = dtype or supported(np.result_type(*{item.dtype for item in items}))
        return Tracer.fresh(assembly.stack([convert(item, dtype) for item in items], 0))
    if type(value) is not np.ndarray and issubclass(type(value), np.ndarray):
        raise NotImplementedError(f"{type(value).__name__} arrays aren't supported. Use a plain ndarray")
    with np.errstate(all="ignore"):
        array = lift(np.asarray(value, dtype))
    array.writeable = False
    return Tracer.result(array.node) if np.isscalar(value) else array


def _require_fit(value: Int, dtype: DType) -> None:
    least, greatest = map(int, dtypes.limits(dtype))
    message = f"a Python integer is out of bounds for {dtype}"
    if dtype != dtypes.I64:
        sizes.ensure(value - least, OverflowError, message)
    if dtype.itemsize < 8:
        sizes.ensure(greatest - value, OverflowError, message)


def as_operand(value: Any) -> Any:
    return value if is_python_number(value) else as_array(value)


def as_target(value: Any) -> Tracer:
    """An array that is about to be written."""
    if isinstance(value, Tracer):
        return value
    if isinstance(value, np.ndarray):
        raise NotImplementedError(
            "a traced value can't be written into a plain NumPy array. "
            "Copy that array with np.array first, or pass it as an argument"
        )
    raise TypeError(f"the output must be an array, not {type(value).__name__}")


def convert(value: Any, dtype: DType) -> Node:
    """The value as an assignment converts it: arrays are cast, and Python's ints must fit."""
    if type(value) in (bool, int, float):
        with np.errstate(all="ignore"):
            return el.as_node(np.asarray(value, dtype).item(), dtype)
    return el.cast(as_array(value, dtype).node, dtype)


def assigned(value: Any, target: Tracer) -> Node:
    """The value as an assignment takes it, without any extra leading dimensions of size 1."""
    node = convert(value, target.dtype)
    extra = max(node.ndim - target.ndim, 0)
    has_only_ones = all(guards.decide_equal(size, 1) is not False for size in node.shape[:extra])
    return views.reshape(node, node.shape[extra:]) if has_only_ones else node


def as_mask(where: Any) -> Node | None:
    """The `where=` of a ufunc or a reduction."""
    if where is True:
        return None
    mask = as_array(where, dtypes.BOOL)
    require_cast(mask.dtype, dtypes.BOOL, "safe")
    return mask.node


def require_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast array data from {source} to {target} according to the rule {casting!r}")


def sample(operand: object) -> Any:
    """A plain value that NumPy promotes as it would the operand."""
    if isinstance(operand, Tracer):
        return np.ones(1, operand.dtype)
    kind: type = operand.__class__
    return kind(1) if isinstance(operand, TracedNumber) else operand


def dtype_from(function: Callable[..., Any], *operands: Operand | None, **keywords: Any) -> DType:
    """The dtype that NumPy's own function gives for operands like these."""
    with np.errstate(all="ignore"):
        return supported(function(*map(sample, operands), **keywords).dtype)


def promoted(*operands: Operand) -> DType:
    return supported(np.result_type(*map(sample, operands)))


def order_of(operands: Iterable[object], ndim: int) -> Order:
    """The memory order of an element-wise result."""
    return common_order([x.layout for x in operands if isinstance(x, Tracer)] if ndim > 1 else [], ndim)


def deliver(node: Node, order: Order | None = None, out: Any = None, casting: str = "unsafe") -> Tracer:
    """The result of a function that takes `out=`."""
    if out is None:
        return Tracer.result(node, order)
    target = as_target(out)
    shapes = target.sizes, node.shape
    message = "the output has shape {}, but the result has shape {}".format(*map(guards.shown, shapes))
    sizes.same_shape(shapes, message)
    require_cast(node.dtype, target.dtype, casting)
    target.assign(el.cast(node, target.dtype))
    return target


def plain(value: Any, purpose: str) -> Any:
    """A parameter that must be known while compiling, with no tracer left in it."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(plain(item, purpose) for item in value)
    if not isinstance(value, Traced):
        return value
    known = value.known(purpose, f"Pass it as a Python number, or {OUTSIDE}")
    return known[()] if isinstance(value, np.generic) else known


def integers(value: Any) -> tuple[int, ...]:
    """One integer or several, which must be known while compiling."""
    value = plain(value, "an axis or a count")
    return tuple(map(operator.index, value if np.iterable(value) else [value]))


def symbolic_integers(value: Any) -> tuple[Int, ...]:
    """One integer or several, which may be traced."""
    if isinstance(value, Tracer) and constants.is_constant(value.node):
        return integers(value)
    return tuple(map(unwrap, value if np.iterable(value) else [value]))


def as_shape(value: Any) -> Shape:
    shape = symbolic_integers(value)
    for size in shape:
        sizes.ensure(size, ValueError, "negative dimensions are not allowed")
    return tuple(map(sizes.as_size, shape))


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """None stands for all of them."""
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(integers(axis), ndim)


def as_axis(axis: Any, ndim: int) -> int:
    return as_axes(operator.index(axis), ndim)[0]


def flattened_if(axis: Any, a: Any) -> tuple[Tracer, int]:
    """For functions whose `axis=None` means the flattened array."""
    x = as_array(a)
    if axis is None or not x.ndim:
        x = x.reshape(-1)
    return x, as_axis(0 if axis is None else axis, x.ndim)

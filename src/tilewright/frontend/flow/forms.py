"""What the values that reach a variable by different paths have in common.

A form is a tree. What all paths agree on stays a Python object, and each other leaf is carried as a tensor.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tilewright.composites import sizes, views
from tilewright.errors import CompileError
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.floats import TracedFloat
from tilewright.frontend.flow.bodies import Outside
from tilewright.frontend.flow.frames import IGNORED, UNBOUND, Unsure
from tilewright.frontend.flow.passages import Passage, Varying
from tilewright.frontend.integers import Boolean, Integer, unwrap, wrap
from tilewright.frontend.operands import as_array, convert
from tilewright.frontend.trace import Storage
from tilewright.frontend.traced import Traced, is_python_number
from tilewright.frontend.tracer import ScalarOrArray, Tracer, is_array
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.tensor import Full, Node

LEAST, GREATEST = -(2**63), 2**63 - 1

# A variable's name, and then the keys that lead to a part of its value.
Path: TypeAlias = tuple[Any, ...]
Form: TypeAlias = "Same | Group | Number | Array"


@dataclass(frozen=True, eq=False)
class Same:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and _is_same(self.value, other.value)


@dataclass(frozen=True)
class Group:
    """A tuple, a list, a dict, a slice or an `Unsure`."""

    kind: type
    parts: dict[Any, Form]


@dataclass(frozen=True)
class Number:
    """A Python bool, int or float. An int is within `low` and `high`."""

    kind: type
    low: int = 0
    high: int = 1

    @property
    def passage(self) -> Passage:
        return Passage(np.dtype(self.kind), ())

    @property
    def _range(self) -> tuple[int, int]:
        """One that may not fit in an int64 wraps around, as NumPy's do."""
        return (self.low, self.high) if self.low >= LEAST and self.high <= GREATEST else (LEAST, GREATEST)

    def node(self, value: Any) -> Node:
        if value is IGNORED:
            value = self.kind(max(self._range[0], min(0, self._range[1])))
        return convert(value, self.passage.dtype)

    def value(self, node: Node) -> Any:
        if self.kind is int:
            return wrap(sizes.read(node, self._range[0], self._range[1] + 1))
        return Boolean(node) if self.kind is bool else TracedFloat(node)


@dataclass(frozen=True)
class Array:
    """It `is_scalar` if any path brings a scalar, and `is_ndarray` if any brings an array."""

    passage: Passage
    is_scalar: bool
    is_ndarray: bool
    is_writeable: bool
    order: tuple[int, ...]

    def node(self, value: Any) -> Node:
        dtype, shape = self.passage
        if value is IGNORED:
            return Full(None if shape else dtype.type(0).item(), self.passage.least_shape, dtype)
        if is_python_number(value) and self.passage.varies:
            raise _refusal(f"a Python number on one path meets {_described(self)} on another")
        node = convert(value, dtype)
        return views.broadcast_to(node, self.passage.least_shape) if is_python_number(value) else node

    def value(self, node: Node) -> Any:
        array = Tracer.result(node) if self.is_scalar else Tracer.fresh(node, self.order)
        array = ScalarOrArray(array.storage) if self.is_scalar and self.is_ndarray else array
        array.writeable = self.is_writeable
        return array


Leaf: TypeAlias = Number | Array


def _is_same(left: Any, right: Any) -> bool:
    if left is right or type(left) is not type(right):
        return left is right
    if is_array(left):
        return bool(left.is_same_view(right) and left.writeable == right.writeable)
    if type(left) is Integer:
        return bool(left.value == right.value)
    if issubclass(type(left), float | np.generic):  # Equality would confuse the zeros, and never match NaN.
        return np.asarray(left).tobytes() == np.asarray(right).tobytes()
    return issubclass(type(left), int | str | bytes | range | np.dtype) and bool(left == right)


def parts_of(value: Any, kind: type) -> dict[Any, Any]:
    if kind is Unsure:
        if type(value) is not Unsure:
            value = Unsure(value is not UNBOUND, IGNORED if value is UNBOUND else value)
        return {"is_bound": value.is_bound, "value": value.value}
    if kind is slice:
        return dict(enumerate((value.start, value.stop, value.step)))
    return {key: value[key] for key in value} if kind is dict else dict(enumerate(value))


def _whole(kind: Any, parts: dict[Any, Any]) -> Any:
    if kind is Unsure:
        return parts["value"] if parts["is_bound"] is True else Unsure(**parts)
    if kind is slice or hasattr(kind, "_fields"):
        return kind(*parts.values())
    return parts if kind is dict else kind(parts.values())


def _group(value: Any, kind: type) -> Group:
    return Group(kind, {key: Same(part) for key, part in parts_of(value, kind).items()})


def opened(form: Form) -> Form:
    """One step more general than a `Same`, unless its value can't be carried."""
    if not isinstance(form, Same):
        return form
    value, kind = form.value, form.value.__class__
    if value is UNBOUND or kind is Unsure:
        return _group(value, Unsure)
    if kind in (tuple, list, dict, slice) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return _group(value, kind)
    if is_python_number(value):
        return Number(kind, *map(int, sym.bounds(unwrap(value)))) if kind is int else Number(kind)
    if issubclass(type(value), Traced | np.ndarray | np.number | np.bool_):
        array = as_array(value)
        is_scalar, order = isinstance(value, np.generic), tuple(array.layout.copy_order())
        is_ndarray = not is_scalar or type(value) is ScalarOrArray
        return Array(Passage(array.dtype, array.sizes), is_scalar, is_ndarray, array.writeable, order)
    return form


def joined(old: Form, new: Form, name: str, widens: bool = False) -> Form:
    """The form of the values that have either. If it `widens`, a new 16-bit float may join a float32."""
    if old == Same(IGNORED) or new in (old, Same(IGNORED)):
        return new if old == Same(IGNORED) else old
    left, right = opened(old), opened(new)
    if any(isinstance(form, Group) and form.kind is Unsure for form in (left, right)):
        left, right = _as_unsure(old), _as_unsure(new)
    if widens and isinstance(left, Array) and isinstance(right, Array) and left.passage.dtype == dtypes.F32:
        dtype, shape = right.passage
        right = dataclasses.replace(right, passage=Passage(dtypes.computed_as(dtype), shape))
    match left, right:
        case Group(kind, parts), Group() if kind is right.kind and list(parts) == list(right.parts):
            return Group(kind, {k: joined(part, right.parts[k], name, widens) for k, part in parts.items()})
        case Number(), Number():
            kind = max(left.kind, right.kind, key=(bool, int, float).index)
            return (
                Number(kind, min(left.low, right.low), max(left.high, right.high))
                if kind is int
                else Number(kind)
            )
        case (Number() as number, Array() as array) | (Array() as array, Number() as number) if _fits(
            number, array
        ):
            return array if array.passage.shape else dataclasses.replace(array, is_scalar=True)
        case Array(), Array() if passage := left.passage.joined(right.passage):
            is_scalar, is_ndarray = left.is_scalar or right.is_scalar, left.is_ndarray or right.is_ndarray
            return Array(
                passage, is_scalar, is_ndarray, left.is_writeable and right.is_writeable, right.order
            )
    raise _refusal(f"{name} is {_described(left)} on one path and {_described(right)} on another")


def _as_unsure(form: Form) -> Group:
    if isinstance(form, Same):
        return _group(form.value, Unsure)
    is_unsure = isinstance(form, Group) and form.kind is Unsure
    return (
        form
        if isinstance(form, Group) and is_unsure
        else Group(Unsure, {"is_bound": Same(True), "value": form})
    )


def _fits(number: Number, array: Array) -> bool:
    """Whether the number can become such an array, as it would by meeting one."""
    dtype = array.passage.dtype
    if dtypes.is_float(dtype) or number.kind is bool:
        return True
    least, greatest = dtypes.limits(dtype)
    is_in_range = least <= number.low and number.high <= greatest
    is_index = dtype in (dtypes.I32, dtypes.I64) and number.low != number.high
    return number.kind is int and dtype != dtypes.BOOL and (is_in_range or is_index)


def _described(form: Form) -> str:
    match form:
        case Array(Passage(dtype, shape)):
            return f"{dtype}{list(shape)}"
        case Group(kind, parts):
            return f"a {kind.__name__} of {list(parts) if kind is dict else len(parts)}"
        case Number(kind):
            return f"a Python {kind.__name__}"
    return repr(form.value) if isinstance(form.value, str | None) else f"a {form.value.__class__.__name__}"


def _refusal(reason: str) -> CompileError:
    return compile_error(
        f"{reason}. A loop or a branch that depends on run-time values can pass on arrays and numbers, alone "
        "or in tuples, lists and dicts. Give them one dtype and one number of dimensions on every path"
    )


def exported(form: Form, name: str, outside: Outside, outdated: Collection[Storage] = ()) -> Form:
    """The form, made general enough to say nothing that holds only inside a body."""
    if isinstance(form, Same) and outside.can_use(form.value, outdated):
        return form
    match form := opened(form):
        case Same():
            raise _refusal(f"{name} is {_described(form)} that holds values of one path")
        case Group(kind, parts):
            return Group(kind, {key: exported(part, name, outside, outdated) for key, part in parts.items()})
        case Array(Passage(dtype, shape)):
            shape = tuple(
                size if isinstance(size, Varying) or outside.knows(size) else Varying.of(size)
                for size in shape
            )
            return dataclasses.replace(form, passage=Passage(dtype, shape))
    return form


def widened(old: Form, new: Form) -> Form:
    """`new`, without the limits that a loop might push further in every trip."""
    match old, new:
        case _, Group(kind, parts):
            before = old.parts if isinstance(old, Group) else {}
            return Group(
                kind, {key: widened(before.get(key, Same(None)), part) for key, part in parts.items()}
            )
        case _, Number(kind) if kind is int:
            return Number(int, LEAST, GREATEST)
        case Array(), Array():
            # A loop that transposes its state would change the order in every trip.
            return dataclasses.replace(new, passage=old.passage.widened(new.passage), order=old.order)
    return new


def leaves(forms: Mapping[Any, Form], values: Mapping[Any, Any]) -> Iterator[tuple[Path, Leaf, Any]]:
    """Each carried part of the values, with its place and its form."""
    for key, form in forms.items():
        value = values.get(key, IGNORED)
        if isinstance(form, Group):
            for path, leaf, part in leaves(
                form.parts, {} if value is IGNORED else parts_of(value, form.kind)
            ):
                yield (key, *path), leaf, part
        elif not isinstance(form, Same):
            yield (key,), form, value


def leaf_forms(forms: Mapping[Any, Form]) -> list[Leaf]:
    return [leaf for _, leaf, _ in leaves(forms, {})]


def assembled(forms: Mapping[Any, Form], make: Callable[[Leaf], Any]) -> dict[Any, Any]:
    """Values of these forms. `make` is called for each leaf, in the order of `leaves`."""

    def value(form: Form) -> Any:
        if isinstance(form, Group):
            return _whole(form.kind, assembled(form.parts, make))
        return form.value if isinstance(form, Same) else make(form)

    return {key: value(form) for key, form in forms.items()}

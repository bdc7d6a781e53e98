"""What all traced values share, arrays and Python numbers alike."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tilewright.composites import constants, guards
from tilewright.errors import CompileError
from tilewright.frontend.diagnostics import is_users, perform, user_location
from tilewright.frontend.dispatch import METHODS
from tilewright.frontend.trace import Pinned, current_trace, require_active
from tilewright.ir.dtypes import Array, DType
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Node


class NeedsValue(CompileError):
    """Python needs a value that only the run has. `variables` are the integers that it depends on."""

    def __init__(self, variables: Iterable[Var], message: str = "this value isn't known yet") -> None:
        location = user_location()
        super().__init__(location.describe(message) if location else message)
        self.variables = frozenset(variables)


class Traced:
    """A value of the program being traced. NumPy hands every operation on one to the dispatch tables."""

    @property
    def node(self) -> Node:
        """The present contents."""
        raise NotImplementedError

    def known(self, purpose: str, way_out: str) -> Any:
        """The value itself, which Python needs for `purpose`. It must not depend on an array argument."""
        return constants.value_of(self.node, *self._pin(purpose, way_out))

    def _pin(self, purpose: str, way_out: str) -> Pinned:
        node = self.node
        if (pinned := require_active(current_trace.get()).pin(node)) is None:
            variables = guards.without_example(x for x in constants.unknowns(node) if isinstance(x, Var))
            message = f"{purpose} needs a value that isn't known until the program runs. {way_out}"
            raise NeedsValue(variables, message)
        return pinned

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        return perform(METHODS["__array_ufunc__"], ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return perform(METHODS["__array_function__"], function, args, keywords)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        way_out = "Use NumPy's functions on it directly, and make the arrays that it meets with np.array"
        array = np.asarray(self.known("converting to a plain NumPy array", way_out), dtype)
        # A write to this copy would never reach the traced array.
        array.flags.writeable = bool(copy)
        return array

    def __bool__(self) -> bool:
        return perform(bool, self.known("a branch", "Compute both sides and choose with np.where"))

    def __index__(self) -> int:
        value = self.known("an axis, a count or an index into a list", "Pass it as a Python int")
        return perform(operator.index, value)

    def __int__(self) -> int:
        return perform(int, self.known("int()", "Keep it a NumPy value, with .astype(int)"))

    def __float__(self) -> float:
        way_out = "Keep it a NumPy value, and use NumPy's functions in place of math's"
        return perform(float, self.known("a Python float", way_out))


class TracedNumber(Traced):
    """A Python number, which never changes. Like a real one, it takes the dtype of the arrays it meets."""

    def __init__(self) -> None:
        self.trace = current_trace.get()

    def known(self, purpose: str = "Python", way_out: str = "Use NumPy's functions on it") -> Any:
        return super().known(purpose, way_out).item()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self.known(f"the attribute {name}"), name)

    def __hash__(self) -> int:
        return hash(self.known("a dictionary key", "Index an array instead"))

    def __repr__(self) -> str:
        return self._text("")

    def __format__(self, specification: str) -> str:
        return self._text(specification)

    def _text(self, specification: str) -> str:
        """The user's code may look something up by the text, so only messages get a placeholder."""
        trace = current_trace.get()
        if trace and trace is self.trace and (is_users(sys._getframe(2)) or trace.can_pin(self.node)):
            return format(self.known("making a string", "Leave it out of the string"), specification)
        return f"<traced {self.__class__.__name__}>"

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(other, self), operator.mod(other, self)

    def __copy__(self) -> TracedNumber:
        return self

    def __deepcopy__(self, memo: object) -> TracedNumber:
        return self


def is_parameter(node: Node) -> bool:
    """Whether a value depends on nothing but float arguments. Those seldom change, unlike sizes."""
    return require_active(current_trace.get()).is_parameter(node)


def is_python_number(value: object) -> bool:
    """Exactly these types are weak in NumPy's promotion. Their subclasses, such as np.float64, are not."""
    return type(value) in (bool, int, float) or issubclass(type(value), TracedNumber)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if not all(map(is_python_number, operands)):
            return NotImplemented
        return perform(METHODS["__number__"], name, *operands[:: -1 if reflected else 1])

    return apply


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
):
    setattr(TracedNumber, f"__{_name}__", _operator(_name))
    setattr(TracedNumber, f"__r{_name}__", _operator(_name, reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "pos", "neg", "abs", "invert"):
    setattr(TracedNumber, f"__{_name}__", _operator(_name))
for _name in ("round", "floor", "ceil", "trunc"):
    setattr(TracedNumber, f"__{_name}__", _operator(_name))

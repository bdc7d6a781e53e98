"""Python floats whose values arrive when the program runs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from tilewright.composites import arithmetic, constants
from tilewright.composites import elementwise as el
from tilewright.composites.checks import checked
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.trace import current_trace, require_active
from tilewright.frontend.tracer import Traced
from tilewright.ir.dtypes import F64
from tilewright.ir.tensor import Node


class TracedFloat(Traced):
    """Like a Python float, it takes the precision of the arrays that it meets.

    `value` is what it holds in the call being traced. Whatever uses that pins the arguments it came from.
    """

    def __init__(self, node: Node, value: float) -> None:
        self._node, self.value, self.trace = node, value, current_trace.get()

    @property
    def node(self) -> Node:
        require_active(self.trace)
        return self._node

    def known(self, purpose: str = "", way_out: str = "") -> float:
        require_active(self.trace).pin(self._node)
        return self.value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(float, name):
            raise AttributeError(f"'float' object has no attribute {name!r}")
        return getattr(self.known(), name)

    def __pos__(self) -> TracedFloat:
        return self

    def __neg__(self) -> TracedFloat:
        return TracedFloat(perform(el.negative, self.node), -self.value)

    def __abs__(self) -> TracedFloat:
        return TracedFloat(perform(el.absolute, self.node), abs(self.value))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(other, self), operator.mod(other, self)

    def __copy__(self) -> TracedFloat:
        return self

    def __deepcopy__(self, memo: object) -> TracedFloat:
        return self


def is_python_number(value: object) -> bool:
    """Exactly these types are weak in NumPy's promotion. Their subclasses, such as np.float64, are not."""
    return type(value) in (bool, int, float, TracedFloat)


def _dividing(name: str) -> Callable[[Node, Node], Node]:
    def divide(left: Node, right: Node) -> Node:
        if not constants.uniform_value(right):
            right = checked(right, el.not_equal(right, 0), ZeroDivisionError, "float division by zero")
        return el.apply(name, left, right)

    return divide


def _power(base: Node, exponent: Node) -> Node:
    """Python raises or turns complex where NumPy gives infinity or NaN."""
    known_base, known_exponent = constants.uniform_value(base), constants.uniform_value(exponent)
    if known_base is None or known_base <= 0:
        if known_exponent is None or known_exponent < 0:
            pole = el.both(el.equal(base, 0), el.less(exponent, 0))
            base = checked(
                base, el.invert(pole), ZeroDivisionError, "0.0 cannot be raised to a negative power"
            )
        if known_exponent is None or known_exponent % 1:
            imaginary = el.both(el.less(base, 0), el.less(el.apply("floor", exponent), exponent))
            base = checked(base, el.invert(imaginary), ValueError, "this power is a complex number")
    return arithmetic.power(base, exponent)


def _combine(in_python: Callable[..., Any], in_program: Callable[..., Node], *operands: Any) -> TracedFloat:
    value = in_python(*(x.value if isinstance(x, TracedFloat) else x for x in operands))
    if isinstance(value, complex):
        raise NotImplementedError(
            "this power is a complex number, and those aren't supported. Take abs() first"
        )
    nodes = (x.node if isinstance(x, TracedFloat) else el.as_node(float(x), F64) for x in operands)
    return TracedFloat(in_program(*nodes), value)


def _define_arithmetic(name: str, in_program: Callable[..., Node]) -> None:
    def combine(left: Any, right: Any) -> Any:
        if is_python_number(left) and is_python_number(right):
            return perform(_combine, getattr(operator, name), in_program, left, right)
        return NotImplemented

    setattr(TracedFloat, f"__{name}__", combine)
    setattr(TracedFloat, f"__r{name}__", lambda self, other: combine(other, self))


def _define_comparison(name: str) -> None:
    def compare(self: TracedFloat, other: Any) -> Any:
        if not is_python_number(other):
            return NotImplemented
        return getattr(operator, name)(
            self.known(), other.known() if isinstance(other, TracedFloat) else other
        )

    setattr(TracedFloat, f"__{name}__", compare)


def _define_on_value(function: Callable[..., Any]) -> None:
    setattr(TracedFloat, f"__{function.__name__}__", lambda self, *rest: function(self.known(), *rest))


for _name, _operation in {
    "add": el.add,
    "sub": el.subtract,
    "mul": el.multiply,
    "truediv": _dividing("divide"),
    "floordiv": _dividing("floor_divide"),
    "mod": _dividing("remainder"),
    "pow": _power,
}.items():
    _define_arithmetic(_name, _operation)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _define_comparison(_name)
for _function in (hash, repr, format, round, math.floor, math.ceil, math.trunc):
    _define_on_value(_function)

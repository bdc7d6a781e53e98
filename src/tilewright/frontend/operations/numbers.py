"""Python's own arithmetic, on traced ints, bools and floats."""

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

from tilewright.composites import arithmetic, constants, guards, sizes
from tilewright.composites import elementwise as el
from tilewright.composites.checks import checked, require
from tilewright.frontend.dispatch import method
from tilewright.frontend.floats import TracedFloat
from tilewright.frontend.integers import Boolean, Integer, unwrap, wrap
from tilewright.frontend.trace import current_trace, require_active
from tilewright.frontend.traced import TracedNumber
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, F64, I64
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node

# The operator, and whether it takes the operands the other way round.
COMPARISONS = {
    "eq": ("equal", False),
    "ne": ("not_equal", False),
    "lt": ("less", False),
    "le": ("less_equal", False),
    "gt": ("less", True),
    "ge": ("less_equal", True),
}
BITWISE = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
ROUNDINGS = {"round": "rint", "floor": "floor", "ceil": "ceil", "trunc": "trunc"}
LARGEST_EXPANDED_POWER = 8


@method("__number__")
def calculate(name: str, *operands: Any) -> Any:
    """The operator that Python spells `__name__`."""
    if name in COMPARISONS:
        return _compare(name, *operands)
    if name in ROUNDINGS:
        return _round(name, *operands)
    if name in BITWISE and all(isinstance(x, bool) for x in operands):
        return Boolean(el.apply(BITWISE[name], *(_node(x, BOOL) for x in operands)))
    if name != "truediv" and all(isinstance(x, int) for x in operands):
        exact = _on_integers(name, *map(unwrap, operands))
        if exact is not None:
            return wrap(exact)
    if name not in ON_FLOATS:
        return NotImplemented
    return in_floats(_in_python(name), ON_FLOATS[name], *operands)


def _in_python(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    return function


def _node(number: Any, dtype: Any) -> Node:
    if isinstance(number, TracedNumber):
        return el.cast(number.node, dtype)
    return el.as_node(float(number) if dtype == F64 else number, dtype)


def _is_pinnable(*numbers: Any) -> bool:
    trace = require_active(current_trace.get())
    return all(trace.can_pin(x.node) for x in numbers if isinstance(x, TracedNumber))


def _known(number: Any) -> Any:
    return number.known() if isinstance(number, TracedNumber) else number


def _compare(name: str, *operands: Any) -> Any:
    primitive, swapped = COMPARISONS[name]
    left, right = operands[:: -1 if swapped else 1]
    if isinstance(left, int) and isinstance(right, int):
        return _compare_integers(primitive, unwrap(left), unwrap(right))
    if _is_pinnable(left, right):
        return _in_python(name)(*map(_known, operands))
    return Boolean(el.apply(primitive, _node(left, F64), _node(right, F64)))


def _compare_integers(primitive: str, left: Int, right: Int) -> Any:
    if primitive in ("less", "less_equal"):
        verdict = guards.decide(right - left - (primitive == "less"))
    elif (verdict := guards.decide_equal(left, right)) is not None:
        verdict = verdict == (primitive == "equal")
    return Boolean(sizes.compare(primitive, left, right)) if verdict is None else verdict


def _round(name: str, number: Any, *digits: Any) -> Any:
    if isinstance(number, int) and not digits:
        return wrap(unwrap(number))
    if digits or _is_pinnable(number):
        in_python = getattr(builtins if name == "round" else math, name)
        return in_python(*map(_known, (number, *digits)))
    require(el.equal(number.node, number.node), ValueError, "cannot convert float NaN to integer")
    require(el.less(el.absolute(number.node), 2.0**63), OverflowError, "this float doesn't fit in an int64")
    return wrap(sizes.as_int(el.cast(el.apply(ROUNDINGS[name], number.node), I64)))


def _on_integers(name: str, left: Int, right: Int = 0) -> Int | None:
    """None where the result is a float."""
    match name:
        case "add" | "sub" | "mul":
            result: Int = _in_python(name)(left, right)
            return result
        case "pos" | "neg" | "invert":
            return {"pos": left, "neg": -left, "invert": -1 - left}[name]
        case "abs":
            return sizes.greater(left, -left)
        case "floordiv":
            return floor_divide(left, right)
        case "mod":
            return remainder(left, right)
        case "pow":
            return _integer_power(left, right)
        case "lshift" | "rshift":
            sizes.ensure(right, ValueError, "negative shift count")
            if isinstance(right, int):
                return left * 2**right if name == "lshift" else left // 2**right
            return _computed("left_shift" if name == "lshift" else "right_shift", left, right)
    if name == "and" and isinstance(right, int) and right >= 0 and right & (right + 1) == 0:
        return left % (right + 1)
    return _computed(BITWISE[name], left, right)


def _computed(primitive: str, left: Int, right: Int) -> Int:
    """What an `Int` has no form for."""
    return sizes.as_int(el.apply(primitive, sizes.as_node(left), sizes.as_node(right)))


def _sign_of_divisor(divisor: Int) -> int | None:
    """1 or -1, or None if only the run can tell. Raises for 0."""
    message = "integer division or modulo by zero"
    if guards.proved(divisor):
        sizes.ensure(divisor - 1, ZeroDivisionError, message)
        return 1
    if guards.example(divisor) != 0 and (positive := guards.decide(divisor - 1)) is not None:
        if not positive:
            sizes.ensure(-divisor - 1, ZeroDivisionError, message)
        return 1 if positive else -1
    sizes.ensure(sym.maximum(divisor, -divisor) - 1, ZeroDivisionError, message)
    return None


def floor_divide(left: Int, right: Int) -> Int:
    sign = _sign_of_divisor(right)
    if sign is None:
        return _computed("floor_divide", left, right)
    return (left * sign) // sizes.greater(right * sign, 1)


def remainder(left: Int, right: Int) -> Int:
    sign = _sign_of_divisor(right)
    if sign is None:
        return _computed("remainder", left, right)
    return (left * sign) % sizes.greater(right * sign, 1) * sign


def _integer_power(base: Int, exponent: Int) -> Int | None:
    if guards.decide(exponent) is False:
        return None
    if isinstance(exponent, int) and exponent <= LARGEST_EXPANDED_POWER:
        return sym.product([base] * exponent)
    message = "a negative power of an int is a float. Write the base as a float"
    sizes.ensure(exponent, ValueError, message)
    return _computed("power", base, sizes.greater(exponent, 0))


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


ON_FLOATS: dict[str, Callable[..., Node]] = {
    "pos": lambda x: x,
    "neg": el.negative,
    "abs": el.absolute,
    "add": el.add,
    "sub": el.subtract,
    "mul": el.multiply,
    "truediv": _dividing("divide"),
    "floordiv": _dividing("floor_divide"),
    "mod": _dividing("remainder"),
    "pow": _power,
}


def _example(number: Any) -> float | None:
    if isinstance(number, Boolean):
        return None
    if isinstance(number, Integer):
        return guards.example(number.value)
    value: float | None = number.value if isinstance(number, TracedFloat) else number
    return value


def in_floats(in_python: Callable[..., Any], in_program: Callable[..., Node], *operands: Any) -> TracedFloat:
    """One function of Python numbers, applied both to the example and in the program."""
    examples = [_example(x) for x in operands]
    value = None if None in examples else in_python(*examples)
    if isinstance(value, complex):
        raise NotImplementedError(
            "this power is a complex number, and those aren't supported. Take abs() first"
        )
    return TracedFloat(in_program(*(_node(x, F64) for x in operands)), value)

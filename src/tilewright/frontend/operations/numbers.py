"""Python's operators on traced numbers. Those on ints give formulas, wherever an `Int` can hold one."""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from tilewright.composites import elementwise as el
from tilewright.composites import guards, sizes
from tilewright.composites.checks import require
from tilewright.frontend.dispatch import method
from tilewright.frontend.floats import TracedFloat
from tilewright.frontend.integers import (
    Boolean,
    comparable,
    require_int64,
    require_int64_product,
    unwrap,
    wrap,
)
from tilewright.frontend.operations.reals import OPERATORS, as_node, in_floats
from tilewright.frontend.traced import TracedNumber, is_parameter
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, F64, I64
from tilewright.ir.symbolic import Int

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
LARGEST_FORMULA = 1 << 61


@method("__number__")
def calculate(name: str, *operands: Any) -> Any:
    """The operator that Python spells `__name__`."""
    if name in COMPARISONS:
        return _compare(name, *operands)
    if name in ROUNDINGS:
        return _round(name, *operands)
    if name in BITWISE and all(isinstance(x, bool) for x in operands):
        return Boolean(el.apply(BITWISE[name], *(as_node(x, BOOL) for x in operands)))
    are_integers = all(isinstance(x, int) for x in operands)
    if are_integers and any(type(x) is int and not sizes.fits(x) for x in operands):
        return _in_python(name)(*map(_known, operands))
    if are_integers and (exact := _on_integers(name, *map(unwrap, operands))) is not None:
        return _in_python(name)(*map(_known, operands)) if _outgrows_int64(exact) else wrap(exact)
    if name not in OPERATORS:
        return NotImplemented
    result = in_floats(_in_python(name), OPERATORS[name], *operands)
    return Ratio(result, *map(unwrap, operands)) if are_integers and name == "truediv" else result


def _outgrows_int64(value: Int) -> bool:
    """Python's ints never overflow, so a formula over sizes serves only the calls in which it fits."""
    low, high = sym.bounds(value)
    if max(-low, high) <= LARGEST_FORMULA or (example := guards.example(value)) is None:
        return False
    if max(map(abs, (example, *sym.terms(value).values()))) > LARGEST_FORMULA:
        return True
    return not (guards.decide(LARGEST_FORMULA - value) and guards.decide(LARGEST_FORMULA + value))


def _in_python(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    return function


def _known(number: Any) -> Any:
    return number.known() if isinstance(number, TracedNumber) else number


def _compare(name: str, *operands: Any) -> Any:
    primitive, swapped = COMPARISONS[name]
    left, right = operands[:: -1 if swapped else 1]
    if isinstance(left, int) and isinstance(right, int):
        return _compare_integers(primitive, unwrap(left), unwrap(right))
    if _are_parameters(left, right):
        return _in_python(name)(*map(_known, operands))
    return Boolean(el.apply(primitive, as_node(left, F64), as_node(right, F64)))


def _compare_integers(primitive: str, left: Int, right: Int) -> Any:
    if primitive in ("less", "less_equal"):
        verdict = guards.decide(right - left - (primitive == "less"))
    elif (verdict := guards.decide_equal(left, right)) is not None:
        verdict = verdict == (primitive == "equal")
    return Boolean(sizes.compare(primitive, left, right)) if verdict is None else verdict


def _are_parameters(*numbers: Any) -> bool:
    return all(is_parameter(x.node) for x in numbers if isinstance(x, TracedNumber))


def _round(name: str, number: Any, *digits: Any) -> Any:
    if isinstance(number, int) and not digits:
        return wrap(unwrap(number))
    in_python = getattr(builtins if name == "round" else math, name)
    if digits or _are_parameters(number):
        return in_python(*map(_known, (number, *digits)))
    if isinstance(number, Ratio) and (exact := number.rounded(name)) is not None:
        return wrap(exact)
    require(el.equal(number.node, number.node), ValueError, "cannot convert float NaN to integer")
    require_int64(number.node)
    hint = None if number.value is None else in_python(number.value)
    return wrap(sizes.read(el.cast(el.apply(ROUNDINGS[name], number.node), I64), *sizes.INT64_RANGE, hint))


class Ratio(TracedFloat):
    """`left / right` of two ints, which remembers them so that `math.ceil(n / 64)` is a formula of `n`."""

    def __init__(self, quotient: TracedFloat, left: Int, right: Int) -> None:
        super().__init__(quotient.node, quotient.value)
        self._left, self._right = left, right

    def rounded(self, name: str) -> Int | None:
        left, right = self._left, self._right
        # Beyond 2**53 the float has been rounded already.
        if name == "round" or not (
            guards.proved(right - 1) and guards.proved(2**53 - sym.maximum(left, -left))
        ):
            return None
        if name == "ceil":
            return sym.ceil_divide(left, right)
        return left // right if name == "floor" or guards.presume(left) else None


def _on_integers(name: str, left: Int, right: Int = 0) -> Int | None:
    """None where the result is a float."""
    match name:
        case "truediv":
            return None
        case "add" | "sub":
            return left + right if name == "add" else left - right
        case "mul":
            return _multiply(left, right)
        case "pos" | "neg" | "invert":
            return {"pos": left, "neg": -left, "invert": -1 - left}[name]
        case "abs":
            return sizes.greater(left := comparable(wrap(left)), -left)
        case "floordiv":
            return _floor_divide(left, right)
        case "mod":
            return _remainder(left, right)
        case "pow":
            return _integer_power(left, right)
        case "lshift" | "rshift":
            sizes.ensure(right, ValueError, "negative shift count")
            if name == "lshift":
                return _multiply(left, _natural_power(2, right))
            return (
                sizes.divided(operator.floordiv, left, 1 << right)
                if isinstance(right, int) and right < 63
                else _computed("right_shift", left, right)
            )
    if name == "and" and isinstance(right, int) and right >= 0 and right & (right + 1) == 0:
        return sizes.divided(operator.mod, left, right + 1)
    return _computed(BITWISE[name], left, right)


def _multiply(left: Int, right: Int) -> Int:
    """Python's ints never overflow. A product that only the run knows raises where an int64 would."""
    if guards.example(product := left * right) is None and not sizes.fits(product):
        require_int64_product(left, right)
    return product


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


def _floor_divide(left: Int, right: Int) -> Int:
    sign = _sign_of_divisor(right)
    if sign is None:
        return _computed("floor_divide", left, right)
    return sizes.divided(operator.floordiv, left * sign, sizes.greater(right * sign, 1))


def _remainder(left: Int, right: Int) -> Int:
    sign = _sign_of_divisor(right)
    if sign is None:
        return _computed("remainder", left, right)
    return sizes.divided(operator.mod, left * sign, sizes.greater(right * sign, 1)) * sign


def _integer_power(base: Int, exponent: Int) -> Int | None:
    if guards.decide(exponent) is False:
        return None
    sizes.ensure(exponent, ValueError, "a negative power of an int is a float. Write the base as a float")
    return _natural_power(base, exponent)


def _natural_power(base: Int, exponent: Int) -> Int:
    if isinstance(exponent, int) and exponent <= LARGEST_EXPANDED_POWER:
        return functools.reduce(_multiply, [1, *[base] * exponent])
    if guards.example(base) is not None and guards.example(exponent) is not None:
        return int(_known(wrap(base)) ** _known(wrap(exponent)))
    exponent = sizes.greater(exponent, 0)
    require_int64(el.apply("power", el.as_node(base, F64), el.as_node(exponent, F64)))
    return _computed("power", base, exponent)

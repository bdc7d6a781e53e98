"""Python's float arithmetic and `math` functions on traced numbers. They raise where NumPy gives NaN."""

import functools
import math
from collections.abc import Callable
from typing import Any

from tilewright.composites import arithmetic, constants, guards
from tilewright.composites import elementwise as el
from tilewright.composites.checks import checked
from tilewright.frontend.floats import TracedFloat
from tilewright.frontend.integers import Integer
from tilewright.frontend.traced import Traced
from tilewright.ir.dtypes import F64, DType
from tilewright.ir.tensor import Iota, Map, Node, current_scope

DOMAIN_ERROR = "math domain error"


def as_node(number: Any, dtype: DType) -> Node:
    if not isinstance(number, Traced):
        return el.as_node(float(number) if dtype == F64 else number, dtype)
    if number.node.shape:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return el.cast(number.node, dtype)


def _example(number: Any) -> Any:
    if type(number) is Integer:
        return guards.example(number.value)
    if isinstance(number, TracedFloat):
        return number.value
    return None if isinstance(number, Traced) else number


def in_floats(in_python: Callable[..., Any], in_program: Callable[..., Node], *operands: Any) -> TracedFloat:
    """One function of Python numbers, applied both to the example and in the program."""
    node = in_program(*(as_node(x, F64) for x in operands))
    examples = [_example(x) for x in operands]
    try:
        value = None if None in examples else in_python(*examples)
    except (ArithmeticError, ValueError):
        # A loop or a branch may never run, and has its own check for when it does.
        if current_scope() is None:
            raise
        value = None
    if isinstance(value, complex):
        raise NotImplementedError(
            "this power is a complex number, and those aren't supported. Take abs() first"
        )
    return TracedFloat(node, value)


def _is_at_least(x: Node, least: int) -> bool:
    """For a `least` of 0 or 1. A guard on a size takes the place of a check in the program."""
    match x:
        case Iota(formula):
            return guards.presume(formula.index[0] - least)
        case Map("cast" | "sqrt", (source,)) if x.dtype == F64:
            return _is_at_least(source, least)
        case Map("add" | "multiply", inputs) if x.dtype == F64:
            return all(_is_at_least(operand, least) for operand in inputs)
    known = constants.uniform_value(x)
    return known is not None and known >= least


def _unless(x: Node, invalid: Node, error: type[Exception], message: str) -> Node:
    return checked(x, el.invert(invalid), error, message)


def _dividing(name: str) -> Callable[[Node, Node], Node]:
    def divide(left: Node, right: Node) -> Node:
        if not constants.uniform_value(right) and not _is_at_least(right, 1):
            right = _unless(right, el.equal(right, 0), ZeroDivisionError, "float division by zero")
        return el.apply(name, left, right)

    return divide


def _power(base: Node, exponent: Node, at_pole: type[Exception] = ZeroDivisionError) -> Node:
    known_base, known_exponent = constants.uniform_value(base), constants.uniform_value(exponent)
    if known_base is not None and known_base > 0:
        return arithmetic.power(base, exponent)
    given = base
    if (known_exponent is None or known_exponent < 0) and not _is_at_least(given, 1):
        pole = el.both(el.equal(base, 0), el.less(exponent, 0))
        base = _unless(base, pole, at_pole, "0.0 cannot be raised to a negative power")
    if (known_exponent is None or known_exponent % 1) and not _is_at_least(given, 0):
        imaginary = el.both(el.less(base, 0), el.less(el.apply("floor", exponent), exponent))
        base = _unless(base, imaginary, ValueError, "this power is a complex number")
    return arithmetic.power(base, exponent)


OPERATORS: dict[str, Callable[..., Node]] = {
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


def _sqrt(x: Node) -> Node:
    return el.sqrt(x if _is_at_least(x, 0) else _unless(x, el.less(x, 0), ValueError, DOMAIN_ERROR))


def _logarithm(name: str, x: Node, pole: int = 0) -> Node:
    is_safe = _is_at_least(x, pole + 1)
    return el.apply(name, x if is_safe else _unless(x, el.less_equal(x, pole), ValueError, DOMAIN_ERROR))


def _log(x: Node, base: Node | None = None) -> Node:
    natural = _logarithm("log", x)
    return natural if base is None else _dividing("divide")(natural, _logarithm("log", base))


def _exponential(name: str, x: Node) -> Node:
    result = el.apply(name, x)
    overflows = el.both(arithmetic.isinf(result), arithmetic.isfinite(x))
    return _unless(result, overflows, OverflowError, "math range error")


def _periodic(name: str, x: Node) -> Node:
    return el.apply(name, _unless(x, arithmetic.isinf(x), ValueError, DOMAIN_ERROR))


def _by_name(function: Callable[..., Node], *names: str) -> dict[object, Callable[..., Node]]:
    return {getattr(math, name): functools.partial(function, name) for name in names}


# The others take the number's value while tracing.
MATH: dict[object, Callable[..., Node]] = {
    math.sqrt: _sqrt,
    math.log: _log,
    math.log1p: functools.partial(_logarithm, "log1p", pole=-1),
    math.pow: functools.partial(_power, at_pole=ValueError),
    math.fabs: el.absolute,
    math.atan: el.primitive("arctan"),
    math.atan2: el.primitive("arctan2"),
    **_by_name(_logarithm, "log2", "log10"),
    **_by_name(_exponential, "exp", "exp2", "expm1", "sinh", "cosh"),
    **_by_name(_periodic, "sin", "cos", "tan"),
    **_by_name(el.apply, "tanh", "erf", "erfc", "cbrt", "copysign"),
}

"""The tables from NumPy's functions and methods to their traced implementations.

The modules of `tilewright.frontend.operations` fill them. An implementation takes NumPy's own parameters,
by the same names, and lacks those that it doesn't support.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

Implementation: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Implementation)

FUNCTIONS: dict[object, Implementation] = {}
# These make an array from nothing, so they are traced even when no operand is.
CONSTRUCTORS: set[object] = set()
METHODS: dict[str, Implementation] = {}
PROPERTIES: dict[str, Implementation] = {}
# SciPy is never imported, so the plain functions of scipy.special go by name.
SCIPY_FUNCTIONS: dict[str, Implementation] = {}


def _entering(table: dict[Any, Implementation], keys: tuple[object, ...]) -> Callable[[F], F]:
    def enter(implementation: F) -> F:
        table.update(dict.fromkeys(keys, implementation))
        return implementation

    return enter


def implements(*functions: object) -> Callable[[F], F]:
    return _entering(FUNCTIONS, functions)


def constructor(*functions: object) -> Callable[[F], F]:
    CONSTRUCTORS.update(functions)
    return implements(*functions)


def method(*names: str) -> Callable[[F], F]:
    return _entering(METHODS, names)


def attribute(*names: str) -> Callable[[F], F]:
    return _entering(PROPERTIES, names)


def scipy_function(*names: str) -> Callable[[F], F]:
    return _entering(SCIPY_FUNCTIONS, names)


def is_scipy_special(function: Any) -> bool:
    return getattr(sys.modules.get("scipy.special"), getattr(function, "__name__", ""), None) is function


def implementation_of(function: Any) -> Implementation | None:
    if function in FUNCTIONS:
        return FUNCTIONS[function]
    return SCIPY_FUNCTIONS.get(function.__name__) if is_scipy_special(function) else None


def public_name(function: Any) -> str:
    module = getattr(function, "__module__", None) or ""
    return f"{module.replace('numpy', 'np', 1)}.{function.__name__}".lstrip(".")

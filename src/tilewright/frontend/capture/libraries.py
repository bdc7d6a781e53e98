"""Tells library code, which is trusted not to change, from the user's own."""

import os
import sys
from collections.abc import Mapping
from types import FunctionType
from typing import Any

_PACKAGES = frozenset({"llvmlite", "ml_dtypes", "numpy", "scipy", "tilewright", "torch"})
_WRAPPED = ("fget", "func", "__wrapped__")
_HEAP_TYPE = 1 << 9
_STANDARD_FOLDER = os.path.dirname(os.__file__)


def is_library_namespace(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a library's module."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in sys.stdlib_module_names:  # Unless the user's own module has taken the name.
        return str(namespace.get("__file__") or _STANDARD_FOLDER).startswith(_STANDARD_FOLDER)
    return package in _PACKAGES


def is_library_class(cls: type) -> bool:
    if not cls.__flags__ & _HEAP_TYPE:  # It is written in C.
        return True
    module = sys.modules.get(cls.__module__)
    if cls.__module__ in ("abc", "types"):  # Their names end up on classes that they make for the user.
        return getattr(module, cls.__name__, None) is cls
    return module is not None and is_library_namespace(vars(module))


def is_user_function(value: object) -> bool:
    """A library's wrapper counts as what it wraps, as with the decorator `@np.errstate(...)`."""
    if type(value) is not FunctionType:
        return False
    return not is_library_namespace(value.__globals__) or is_user_function(vars(value).get("__wrapped__"))


def has_user_methods(cls: type) -> bool:
    """Properties, class methods and decorated methods count."""
    members = (member for base in cls.__mro__ for member in vars(base).values())
    return any(
        is_user_function(member) or any(is_user_function(getattr(member, part, None)) for part in _WRAPPED)
        for member in members
    )

"""Tells a look at the clock or a file that is only reported from one that the function computes with.

No guard can see such a *reading* change, so a program that uses one serves a single call.
"""

import datetime
import enum
import functools
import inspect
import io
import os
import pathlib
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType, NoneType
from typing import Any

from tilewright.errors import Location
from tilewright.frontend import flow
from tilewright.frontend.capture.ledger import Ledger
from tilewright.frontend.capture.libraries import is_library_class, is_library_namespace
from tilewright.frontend.capture.statements import Statement, statements
from tilewright.frontend.diagnostics import user_location
from tilewright.ir.tensor import current_scope

# What these packages give follows from their arguments. Any other code that can't be traced into may look
# at the world, so a reader that nobody has thought of is never frozen.
_SELF_CONTAINED = """abc argparse array ast base64 binascii bisect builtins calendar cmath codecs collections
    collections_abc colorsys contextlib contextvars copy dataclasses datetime decimal enum fnmatch fractions
    functools hashlib heapq inspect io itertools json keyword logging math ml_dtypes numbers numpy operator
    pathlib pprint random re reprlib scipy statistics string struct sys textwrap thread threading tilewright
    torch traceback types typing unicodedata unittest warnings weakref zlib"""
_BUT_FOR = {
    "builtins": "input",
    "codecs": "open",
    "io": "open open_code",
    "json": "load",
    "numpy": "datetime64 fromfile fromregex genfromtxt load loadtxt memmap open_memmap read_array",
    "torch": "bernoulli from_file load multinomial normal rand rand_like randint randn randn_like randperm",
}
_READING_MODULES = ("scipy.datasets", "scipy.io")
# The functions of `os` that only work on a path's text.
_OF_PATHS = "basename dirname fspath join normpath split splitext"
_WRITING = "mkdir touch unlink write_bytes write_text"
# The objects of these classes are used as they are, so calls of their methods are looked for in the code.
_METHODS = {
    datetime.date: "now today utcnow",
    io.IOBase: "getvalue read readinto readline readlines",
    pathlib.PurePath: " ".join(set(dir(pathlib.Path)).difference(dir(pathlib.PurePath), _WRITING.split())),
}
_FIXED = (BaseException, enum.Enum, os.PathLike, tuple)
_OUTPUT = "critical debug error exception info print warn warning write writerow"


def takes_readings(value: object) -> bool:
    """Whether it is a function that can't be traced into, and may look at the world."""
    if isinstance(value, FunctionType):  # A method gets a stand-in for `self`, which guards what it reads.
        return is_library_namespace(value.__globals__) and "." not in value.__qualname__ and _may_read(value)
    is_free = isinstance(getattr(value, "__self__", None), ModuleType | NoneType)
    return inspect.isroutine(value) and is_free and _may_read(value)


def _may_read(code: Any) -> bool:
    """For a function or a class."""
    module = getattr(code, "__module__", None) or getattr(code, "__objclass__", object).__module__
    package, name = module.partition(".")[0].lstrip("_"), getattr(code, "__name__", "")
    if package in _SELF_CONTAINED.split():
        return name in _BUT_FOR.get(package, "").split() or module.startswith(_READING_MODULES)
    return not (package.startswith(("posix", "nt")) and name in _OF_PATHS.split())


class Readings:
    """Those of one trace."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._calls: dict[Location | None, str] = {}
        self._methods: set[str] = set()

    def noting(self, function: Any) -> Callable[..., Any]:
        """The stand-in for a function that `takes_readings`."""

        @functools.wraps(function)
        def stand_in(*args: Any, **keywords: Any) -> Any:
            result = function(*args, **keywords)
            if result is not None and (not isinstance(result, io.IOBase) or result.readable()):
                self._note(function.__name__)
            return result

        return stand_in

    def meet(self, value: object) -> None:
        """The function has got hold of this object, whose methods may take readings."""
        cls = value if isinstance(value, type) else type(value)
        if is_library_class(cls) and _may_read(cls) and not issubclass(cls, _FIXED):
            self._note(cls.__name__)
        methods = [names for kind, names in _METHODS.items() if issubclass(cls, kind)]
        methods += ["rvs"] * hasattr(cls, "rvs")  # SciPy's distributions draw random numbers.
        if methods:
            self._methods.update(*map(str.split, methods))
            for place, name in self._method_calls():
                if place == user_location():
                    self._note(name)

    def first_used(self) -> str | None:
        """The name of a function or a method whose reading may reach what the program computes."""
        calls = (*self._calls.items(), *self._method_calls())
        return next((name for place, name in calls if self._is_used(place)), None)

    def _note(self, name: str) -> None:
        self._calls[place := user_location()] = name
        if current_scope() is not None and self._is_used(place):
            flow.side_effect(f"computing with {name}()")

    def _statements(self) -> Iterator[Statement]:
        return (each for function in self._ledger.functions for each in statements(function.__code__))

    def _method_calls(self) -> Iterator[tuple[Location, str]]:
        for statement in self._statements() if self._methods else ():
            for name in sorted(self._methods & statement.names("LOAD_ATTR", "LOAD_METHOD")):
                yield from ((place, name) for place in statement.places)

    def _is_used(self, place: Location | None) -> bool:
        """Follows the values of that line through variables. Any end but output counts as a use."""
        reached = [x for x in self._statements() if place in x.places and x.names("LOAD_")]
        for statement in reached:
            if not self._is_harmless(statement):
                return True
            reached += [x for x in self._statements() if x.reads_from(statement) and x not in reached]
        return not reached

    def _is_harmless(self, statement: Statement) -> bool:
        """Whether it only reports or names its values. `Effects` follows those that it stores outside."""
        if statement.ends_with("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL"):
            return True
        if any(change.line in statement.places for change in self._ledger.effects.changes):
            return statement.ends_with("POP_TOP", "STORE_")
        return all(map(_only_reports, statement.skipped or [statement]))


def _only_reports(statement: Statement) -> bool:
    return statement.ends_with("POP_TOP") and not statement.names("LOAD_").isdisjoint(_OUTPUT.split())

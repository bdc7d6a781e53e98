"""Tells a look at the clock or a file that is only reported from one that the function computes with.

No guard can see such a *reading* change, so a program that uses one serves a single call.
"""

import datetime
import functools
import io
import pathlib
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType
from typing import Any

from tilewright.errors import Location
from tilewright.frontend import flow
from tilewright.frontend.capture.ledger import Ledger
from tilewright.frontend.capture.statements import Statement, statements
from tilewright.frontend.diagnostics import user_location
from tilewright.ir.tensor import current_scope

_CLOCKS = "time perf_counter monotonic process_time thread_time clock_gettime"
_FUNCTIONS = {
    "builtins": "input open",
    "glob": "glob iglob",
    "gzip": "open",
    "json": "load",
    "numpy": "fromfile fromregex genfromtxt load loadtxt memmap",
    "os": "getcwd getpid listdir read scandir stat times urandom walk",
    "os.path": "exists getmtime getsize isdir isfile",
    "pickle": "load",
    "secrets": "randbelow token_bytes token_hex",
    "subprocess": "check_output getoutput run",
    "time": f"{_CLOCKS} {_CLOCKS.replace(' ', '_ns ')}_ns asctime ctime gmtime localtime strftime",
    "torch": "load",
    "uuid": "uuid1 uuid4",
}
# The objects of these classes are used as they are, so calls of their methods are looked for in the code.
_METHODS = {
    datetime.date: "now today utcnow",
    io.IOBase: "getvalue read readinto readline readlines",
    pathlib.PurePath: "exists glob is_dir is_file iterdir open read_bytes read_text rglob stat",
}
_OUTPUT = ("critical", "debug", "error", "exception", "info", "print", "warn", "warning", "write")


def takes_readings(value: object) -> bool:
    return isinstance(value, FunctionType | BuiltinFunctionType) and any(
        getattr(sys.modules.get(module), value.__name__, None) is value
        for module, names in _FUNCTIONS.items()
        if value.__name__ in names.split()
    )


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
            if not isinstance(result, io.IOBase) or result.readable():
                self._note(function.__name__)
            return result

        return stand_in

    def meet(self, value: object) -> None:
        """The function has got hold of this object, whose methods may take readings."""
        cls = value if isinstance(value, type) else type(value)
        for kind, names in _METHODS.items():
            if issubclass(cls, kind):
                self._methods.update(names.split())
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
    return statement.ends_with("POP_TOP") and not statement.names("LOAD_").isdisjoint(_OUTPUT)

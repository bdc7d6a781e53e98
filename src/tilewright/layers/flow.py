"""Branches and loops that stay in the program. They are Python's, rewritten just as a user's would be."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any

from tilewright.errors import CompileError
from tilewright.frontend import flow, syntax


class _Boundary:
    """A model has no state, so only its tuples of values are worth looking into."""

    def assigned_globals(self) -> list[Any]:
        return []

    def identical(self, left: object, right: object) -> bool:
        return False

    def watched(self, question: Callable[[Any], Any], value: object, name: str) -> Any:
        return question(value)

    def inspectable(self, value: object) -> Any:
        return value if type(value) in (tuple, list, dict) else None


@contextmanager
def session() -> Iterator[None]:
    """Goes around the trace of a model."""
    with (opened := flow.Session(_Boundary())).active():
        yield
    for check in opened.last_checks:
        check()


def _rewritten(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if (code := syntax.rewritten(function.__code__)) is None:
            raise CompileError("a model's control flow needs Tilewright's own source files")
        return FunctionType(code, function.__globals__, closure=(CellType(flow),))(*args)

    return call


@_rewritten
def branch(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    return then() if condition else otherwise()


@_rewritten
def repeat(count: Any, step: Callable[[Any, Any], tuple[Any, Any]], state: Any) -> tuple[Any, Any]:
    """`step(trip, state)` says whether to go on, and with what state. Gives the trips made and the state."""
    trips = count
    for trip in range(count):
        goes_on, state = step(trip, state)
        if not goes_on:
            trips = trip + 1
            break
    return trips, state


@_rewritten
def repeat_between(start: Any, end: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
    for number in range(start, end):
        state = step(number, state)
    return state


@_rewritten
def repeat_while(condition: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
    while condition(state):
        state = step(state)
    return state

"""Finds the user's line, and gives it to every node and error that an operation makes.

Operations raise what NumPy would, or NotImplementedError with a way out. `perform` turns both into
CompileErrors.
"""

import contextlib
import contextvars
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from tilewright.errors import CompileError, Location
from tilewright.frontend.scopes import in_current_scope
from tilewright.ir import tensor

T = TypeVar("T")

NUMPY_ERRORS = (np.exceptions.AxisError, IndexError, ValueError, TypeError, OverflowError, ZeroDivisionError)
OUTSIDE = "compute this outside the compiled function"
SEE_THE_TABLE = f"Write it with the operations in docs/operations.md, or {OUTSIDE}"


@functools.cache
def _is_library(file: str) -> bool:
    own, numpy = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__)
    scipy = os.path.join(os.path.dirname(numpy), "scipy")
    return file.startswith((own + os.sep, numpy + os.sep, scipy + os.sep, contextlib.__file__))


def is_users(frame: FrameType) -> bool:
    return not _is_library(frame.f_code.co_filename)


_stated: contextvars.ContextVar[Location | None] = contextvars.ContextVar("location", default=None)


@contextlib.contextmanager
def on_behalf_of(location: Location | None) -> Iterator[None]:
    """For a front end that follows a graph, and so has the user's line nowhere on its stack."""
    token = _stated.set(location)
    try:
        yield
    finally:
        _stated.reset(token)


def user_location() -> Location | None:
    if stated := _stated.get():
        return stated
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame):
        frame = frame.f_back
    return frame and Location(frame.f_code.co_filename, frame.f_lineno)


@functools.cache
def _also(kind: type) -> type[CompileError]:
    return type(f"Compile{kind.__name__}", (CompileError, kind), {"__module__": CompileError.__module__})


def compile_error(message: str, kind: type | None = None, location: Location | None = None) -> CompileError:
    """An error at the user's line, which `except kind` catches too."""
    location = location or user_location()
    return (_also(kind) if kind else CompileError)(location.describe(message) if location else message)


class OutOfOperations(BaseException):
    """It is no `Exception`, as tracing answers those by trying again in another way."""


# How many more operations the present compilation may trace.
allowance = contextvars.ContextVar[Iterator[int]]("allowance", default=itertools.repeat(1))  # noqa: B039


def count_operation() -> None:
    if not next(allowance.get(), 0):
        raise OutOfOperations


def perform(operation: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Runs one operation of the user's program."""
    count_operation()
    try:
        with tensor.located(in_current_scope(user_location())):
            return operation(*args, **kwargs)
    except CompileError:
        raise
    except NotImplementedError as error:
        raise compile_error(str(error)) from None
    except NUMPY_ERRORS as error:
        kind, message = next(kind for kind in NUMPY_ERRORS if isinstance(error, kind)), str(error)
        _, unexpected, keyword = message.partition("got an unexpected keyword argument ")
        if unexpected:
            message = f"the keyword {keyword} isn't supported here. Leave it out, or {OUTSIDE}"
        raise compile_error(message, kind).with_traceback(error.__traceback__) from None

"""Exceptions that depend on traced values. Those of a `raise` or an `assert` wait until the program runs."""

import builtins
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tilewright.composites import checks
from tilewright.errors import CompileError, Location
from tilewright.frontend.diagnostics import compile_error, perform, user_location
from tilewright.frontend.flow.frames import Unsure
from tilewright.frontend.flow.session import SideEffect, current_compilation, current_session
from tilewright.frontend.flow.snapshots import reachable
from tilewright.frontend.traced import NeedsValue, Traced
from tilewright.ir import tensor
from tilewright.ir.dtypes import BOOL


def raised(exception: Any) -> Any:
    """The operand of a `raise`."""
    if isinstance(exception, type) and issubclass(exception, BaseException):
        exception = exception()
    current_session().raised = exception, user_location()
    return exception


class _Placeholder(str):
    def __format__(self, specification: str) -> str:
        return str(self)

    __repr__ = str.__str__


def shown(value: object, source: str) -> object:
    """A field of an exception's f-string. A message is fixed, so a traced value keeps its name."""
    is_late = tensor.current_scope() and any(issubclass(type(part), Traced) for part in reachable([value]))
    return _Placeholder(f"{{{source}}}") if is_late else value


def postpone(error: Exception) -> bool:
    """Makes the present body raise `error` when the program runs, if the user's own code has raised it."""
    session = current_session()
    if session.raised and session.raised[0] is error:
        location = session.raised[1]
    elif type(error) is UnboundLocalError:
        location = _origin(error)
    else:
        return False
    if getattr(builtins, type(error).__name__, None) is not type(error):
        reason = "only a built-in exception can depend on a run-time value. Raise ValueError, for example"
        raise compile_error(reason, location=location) from error
    if session.open_tries:
        reason = (
            "an exception that depends on a run-time value can't be caught here. Use `if` in place of `try`"
        )
        raise compile_error(reason, location=location) from error
    is_text = len(error.args) == 1 and type(error.args[0]) is str
    with tensor.located(location):
        checks.require(tensor.Full(False, (), BOOL), type(error), error.args[0] if is_text else str(error))
    return True


def _origin(error: Exception) -> Location | None:
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return entry and Location(entry.tb_frame.f_code.co_filename, entry.tb_lineno)


def bound(value: Any, name: str) -> Any:
    """The value of a variable that some paths may have left without one."""
    if type(value) is not Unsure:
        return value
    message = f"cannot access local variable {name!r} where it is not associated with a value"
    if value.is_bound is False:
        raise UnboundLocalError(message)
    perform(checks.require, value.is_bound.node, UnboundLocalError, message)
    return value.value


@contextmanager
def trying() -> Iterator[None]:
    session = current_session()
    session.open_tries += 1
    try:
        yield
    finally:
        session.open_tries -= 1


def uncatchable() -> tuple[type[BaseException], ...]:
    """Matches the present exception if plain Python would not be sure to raise it, so no handler may run."""
    error, session = sys.exception(), current_session()
    is_refusal = type(error) in (CompileError, NeedsValue, SideEffect)
    may_be_avoided = tensor.current_scope() is not None or current_compilation().blurring
    return (BaseException,) if error is session.escaped or (is_refusal and may_be_avoided) else ()

"""What control flow remembers during one trace, and from a failed trace to the next."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from tilewright.errors import CompileError, Location
from tilewright.frontend import scopes
from tilewright.frontend.diagnostics import user_location
from tilewright.ir.tensor import current_scope

DEFAULT_TILE = 64


class SideEffect(CompileError):
    """Python does something that a body, which is traced once, can't repeat or skip when the program runs."""

    def __init__(self, action: str) -> None:
        message = (
            f"{action} is a Python side effect, which can't happen in a loop or a branch that depends on "
            "run-time values. Rebind a local variable, or write into an array made beforehand"
        )
        location = user_location()
        super().__init__(location.describe(message) if location else message)


class Boundary(Protocol):
    """Knows which objects come from outside the trace, and what stands in for them."""

    def assigned_globals(self) -> list[Any]:
        """What the trace has stored in global variables."""

    def identical(self, left: object, right: object) -> Any:
        """Whether the two stand for one object."""

    def watched(self, question: Callable[[Any], Any], value: object, name: str) -> Any:
        """`question(value)`, which every call asks again. The program holds while the answer is equal."""

    def inspectable(self, value: object) -> Any:
        """The object that holds the state of `value`, or None if the trace can't change that unnoticed."""


@dataclass
class Compilation:
    """Loops are `blurring` if they could be unrolled, and that would tell more of the values they leave."""

    tile: int = DEFAULT_TILE
    unrolled: set[Location | None] = field(default_factory=set)
    blurring: set[Location | None] = field(default_factory=set)


_compilation: contextvars.ContextVar[Compilation] = contextvars.ContextVar("compilation")
_session: contextvars.ContextVar[Session] = contextvars.ContextVar("session")


@contextmanager
def compiling(tile: int | tuple[int, ...] | None) -> Iterator[None]:
    """Goes around all the traces of one call. `tile` is the option of `tw.jit`."""
    token = _compilation.set(Compilation(tile[0] if isinstance(tile, tuple) else tile or DEFAULT_TILE))
    try:
        with scopes.inside(None):  # The program outlives any scope that its first caller is in.
            yield
    finally:
        _compilation.reset(token)


def current_compilation() -> Compilation:
    return _compilation.get(None) or Compilation()


def unroll_blurring_loops() -> bool:
    """After a failed trace: whether another one, which unrolls more loops, might succeed."""
    compilation = current_compilation()
    is_news = not compilation.blurring <= compilation.unrolled
    compilation.unrolled |= compilation.blurring
    compilation.blurring.clear()
    return is_news


@dataclass
class Session:
    """`raised` is the latest exception of a `raise`, and `escaped` the latest to leave a traced body.

    `last_checks` must run once the user's function has returned.
    """

    boundary: Boundary
    open_tries: int = 0
    open_tunable_trips: int = 0
    raised: tuple[BaseException, Location | None] | None = None
    escaped: BaseException | None = None
    last_checks: list[Callable[[], None]] = field(default_factory=list)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _session.set(self)
        try:
            yield
        finally:
            _session.reset(token)


def current_session() -> Session:
    return _session.get()


def side_effect(action: str) -> None:
    """Call this before changing any object that a `Snapshot` can't put back."""
    if current_scope() is not None:
        raise SideEffect(action)


def identical(left: object, right: object) -> Any:
    """`left is right`."""
    return left is right or current_session().boundary.identical(left, right)

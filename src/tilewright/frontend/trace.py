"""The trace in progress, and the memory of the arrays in it."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from tilewright.composites import checks, constants, guards
from tilewright.errors import CompileError, Location
from tilewright.frontend.diagnostics import compile_error, user_location
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.symbolic import Var, next_serial_number
from tilewright.ir.tensor import Node, Scope, Shape, current_scope

current_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


class NeedsFixedSizes(CompileError):
    """The sizes of this call are a special case, which a trace with symbolic ones can't follow."""


class FloatArgument(NamedTuple):
    """`pin` ties the compiled program to this call's `value`."""

    value: float
    pin: Callable[[], None]


class Pinned(NamedTuple):
    floats: dict[Buffer, Array]
    sizes: dict[Var, int]


class Journal(Protocol):
    """The innermost traced loop or branch, which must hear of each change to a storage before it is made."""

    def note_write(self, storage: Storage) -> None: ...

    def note_outdated(self, storage: Storage) -> None: ...


@dataclass(eq=False)
class Trace:
    checks: checks.Effects = field(default_factory=checks.Effects)
    floats: dict[Buffer, FloatArgument] = field(default_factory=dict)
    example: guards.Example = field(default_factory=guards.Example)
    journal: Journal | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        token = current_trace.set(self)
        try:
            with checks.collecting(self.checks, outermost=True), self.example.active():
                yield
        finally:
            current_trace.reset(token)

    @functools.cached_property
    def can_pin(self) -> constants.Dependence:
        """Whether a node depends on nothing but float arguments and sizes."""
        return constants.Dependence(self._is_given)

    @functools.cached_property
    def is_parameter(self) -> constants.Dependence:
        return constants.Dependence(self.floats.__contains__)

    def _is_given(self, unknown: object) -> bool:
        if unknown in self.floats or unknown in self.example.values:
            return True
        source = checks.source_of(unknown) if isinstance(unknown, Var) else None
        return source is not None and self.can_pin(source)

    def pin(self, node: Node) -> Pinned | None:
        """Ties the program to the float arguments and sizes that `node` depends on, if those are all."""
        if not self.can_pin(node):
            return None
        pinned = Pinned({}, {})
        for unknown in constants.unknowns(node):
            if isinstance(unknown, Buffer):
                self.floats[unknown].pin()
                pinned.floats[unknown] = np.array(self.floats[unknown].value)
            elif isinstance(unknown, Var) and unknown not in pinned.sizes:
                pinned.sizes[unknown] = self._pin_integer(unknown)
        return pinned

    def _pin_integer(self, variable: Var) -> int:
        """A size, or an integer such as `int(math.sqrt(n))` that the program computes from sizes."""
        if (value := guards.pin(variable)) is not None:
            return value
        source = checks.source_of(variable)
        assert source is not None
        return int(constants.value_of(source, *self.pin(source) or ()))


def require_active(trace: Trace | None) -> Trace:
    if trace is None or trace is not current_trace.get():
        raise compile_error(
            "this value escaped from a compiled function while that was traced, and holds no data. "
            "Return it from the function instead of storing it elsewhere or handing it to another thread"
        )
    return trace


def is_known_while_compiling(node: Node) -> bool:
    return require_active(current_trace.get()).can_pin(node)


def is_visible(scope: Scope | None) -> bool:
    """Whether what was made in `scope` can be used here."""
    return scope is None or scope.encloses(current_scope())


_MAY_BE_SHARED = (
    "which memory an array shares depends on a loop, a branch or a run-time size, and {}. "
    "Use .copy() where it is rebound or reshaped, or write x = x + y in place of x += y"
)


@dataclass(eq=False)
class Storage:
    """The memory that an array shares with its views. A write replaces `node`, and so all of them see it.

    `aliases` are the same memory on some paths only. A write can't reach them, so it leaves them outdated.
    Each of `doubts` finds a storage that is the same memory for some sizes, and tries to rule those out.
    """

    node: Node
    strides: Shape
    is_argument: bool = False
    trace: Trace | None = field(default_factory=current_trace.get)
    scope: Scope | None = field(default_factory=current_scope)
    aliases: set[Storage] = field(default_factory=set, repr=False)
    doubts: list[tuple[Callable[[], Storage | None], Callable[[], bool]]] = field(
        default_factory=list, repr=False
    )
    is_outdated: bool = False
    outdated_at: Location | None = None
    last_read: int = -1  # A serial number.

    def readable(self) -> Node:
        self._require_usable()
        self.last_read = next_serial_number()
        return self.node

    def _require_usable(self) -> None:
        require_active(self.trace if is_visible(self.scope) else None)
        if self.is_outdated:
            raise compile_error(
                _MAY_BE_SHARED.format("it is read after this write"), location=self.outdated_at
            )

    def writable(self) -> Node:
        """The contents to base a write on."""
        self._require_usable()
        reached = [self, *(alias for alias in self.aliases if is_visible(alias.scope))]
        for storage in reached:
            for find, is_copied in storage.doubts:
                if (other := find()) and other not in reached and is_visible(other.scope) and not is_copied():
                    reached.append(other)
        for storage in reached[1:]:
            storage.outdate()
        return self.journalled()

    def may_be(self, other: Storage) -> None:
        self.aliases.add(other)
        other.aliases.add(self)

    def journalled(self) -> Node:
        if journal := require_active(self.trace).journal:
            journal.note_write(self)
        return self.node

    def outdate(self) -> None:
        if self.is_argument:
            raise compile_error(_MAY_BE_SHARED.format("a write to it may or may not reach an argument"))
        if not self.is_outdated and (journal := require_active(self.trace).journal):
            journal.note_outdated(self)
        self.is_outdated, self.outdated_at = True, self.outdated_at or user_location()

"""The trace in progress, and the memory of the arrays in it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilewright.composites import checks, constants, guards
from tilewright.frontend.diagnostics import compile_error
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Node, Shape

current_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


class FloatArgument(NamedTuple):
    """`pin` ties the compiled program to this call's `value`."""

    value: float
    pin: Callable[[], None]


class Pinned(NamedTuple):
    floats: dict[Buffer, Array]
    sizes: dict[Var, int]


@dataclass(eq=False)
class Trace:
    checks: list[Node] = field(default_factory=list)
    floats: dict[Buffer, FloatArgument] = field(default_factory=dict)
    example: guards.Example = field(default_factory=guards.Example)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = current_trace.set(self)
        try:
            with checks.collecting(self.checks, outermost=True), self.example.active():
                yield
        finally:
            current_trace.reset(token)

    def can_pin(self, node: Node) -> bool:
        """Whether `node` depends on nothing but float arguments and sizes."""
        return all(x in self.floats or x in self.example.values for x in constants.unknowns(node))

    def pin(self, node: Node) -> Pinned | None:
        """Ties the program to the float arguments and sizes that `node` depends on, if those are all."""
        if not self.can_pin(node):
            return None
        pinned = Pinned({}, {})
        for unknown in constants.unknowns(node):
            if isinstance(unknown, Buffer):
                self.floats[unknown].pin()
                pinned.floats[unknown] = np.array(self.floats[unknown].value)
            elif isinstance(unknown, Var):
                guards.pin(unknown)
                pinned.sizes[unknown] = self.example.values[unknown]
        return pinned


def require_active(trace: Trace | None) -> Trace:
    if trace is None or trace is not current_trace.get():
        raise compile_error(
            "this value escaped from a compiled function while that was traced, and holds no data. "
            "Return it from the function instead of storing it elsewhere"
        )
    return trace


@dataclass(eq=False)
class Storage:
    """The memory that an array shares with its views. A write replaces `node`, and so all of them see it."""

    node: Node
    strides: Shape
    is_argument: bool = False
    trace: Trace | None = field(default_factory=current_trace.get)

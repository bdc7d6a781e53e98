"""The trace in progress, and the memory of the arrays in it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilewright.composites import checks, constants
from tilewright.frontend.diagnostics import compile_error
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.tensor import Node, Shape

current_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


class FloatArgument(NamedTuple):
    """`pin` ties the compiled program to this call's `value`."""

    value: float
    pin: Callable[[], None]


@dataclass(eq=False)
class Trace:
    checks: list[Node] = field(default_factory=list)
    floats: dict[Buffer, FloatArgument] = field(default_factory=dict)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = current_trace.set(self)
        try:
            with checks.collecting(self.checks):
                yield
        finally:
            current_trace.reset(token)

    def pin(self, node: Node) -> dict[Buffer, Array] | None:
        """Pins and returns the float arguments that `node` reads; or None, if it reads an array too."""
        buffers = []
        for buffer in constants.arguments_read(node):
            if buffer not in self.floats:
                return None
            buffers.append(buffer)
        for buffer in buffers:
            self.floats[buffer].pin()
        return {buffer: np.array(self.floats[buffer].value) for buffer in buffers}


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

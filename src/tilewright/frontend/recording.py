"""One trace: arguments go in as tracers, and a graph comes out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tilewright.composites.indexing import Region
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.floats import TracedFloat
from tilewright.frontend.integers import Integer
from tilewright.frontend.operands import as_array, order_of
from tilewright.frontend.stand_ins import substitute
from tilewright.frontend.trace import FloatArgument, Storage, Trace
from tilewright.frontend.tracer import ScalarTracer, Traced, Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Graph, IndexMap, Input, Node, Shape, inside

__all__ = ["Recording", "Returned", "Tracer", "is_traced", "substitute"]

Kind = Literal["array", "scalar", "float", "int", "bool"]
_KINDS: list[tuple[type, Kind]] = [(np.generic, "scalar"), (float, "float"), (bool, "bool"), (int, "int")]


@dataclass(frozen=True)
class Returned:
    """How to hand one value back: as an ndarray, a NumPy scalar or a Python number.

    A buffer among the arguments stands for that argument itself. Any other is fresh memory, over which
    the array has this `shape` and these `strides`, in elements.
    """

    buffer: Buffer
    shape: Shape
    strides: Shape
    kind: Kind


class Recording:
    """Call the function inside `with recording:`, on the tracers that these methods make."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._trace = Trace()
        self._entered = ExitStack()
        self._arguments: list[Buffer] = []
        self._arrays: dict[Buffer, Tracer] = {}

    def __enter__(self) -> Recording:
        self._entered.enter_context(self._trace.active())
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.close()

    def _storage(self, buffer: Buffer) -> Storage:
        is_argument = buffer.space == "argument"
        if is_argument:
            self._arguments.append(buffer)
        with inside(None):  # A global may be first read in a loop.
            return Storage(Input(buffer), buffer.layout, is_argument, self._trace)

    def size(self, variable: Var, example: int) -> None:
        """Declares an integer that each call passes in, with its value in this one."""
        self._trace.example.values[variable] = example

    def integer(self, variable: Var) -> Integer:
        """A declared size, as a Python int."""
        with self._trace.active():
            return Integer(variable)

    @property
    def guards(self) -> list[Int]:
        """The graph serves the calls in which none of these is negative."""
        return self._trace.example.guards

    def canonical(self, size: Var) -> Int:
        """The size, in the form that it shares with those that the guards make equal to it."""
        return self._trace.example.replacements.get(size, size)

    def array(self, buffer: Buffer, writeable: bool = True) -> Tracer:
        """An argument, whose strides may be zero or negative, or a constant."""
        tracer = Tracer(self._storage(buffer), None, writeable)
        if tracer.storage.is_argument:
            self._arrays[buffer] = tracer
        return tracer

    def window(
        self, flat: Tracer, shape: Sequence[Int], strides: Sequence[Int], offset: Int, writeable: bool
    ) -> Tracer:
        """An argument that overlaps others, as a view of the one-dimensional argument that spans them all."""
        region = Region(IndexMap.of(shape, lambda *index: [offset + sym.dot(index, strides)]))
        return Tracer(flat.storage, region, writeable)

    def scalar(self, buffer: Buffer) -> Tracer:
        """A NumPy scalar argument, in a buffer with no dimensions."""
        return ScalarTracer(self._storage(buffer))

    def number(self, buffer: Buffer, value: float, pin: Callable[[], None]) -> Any:
        """A Python float argument, in a float64 buffer. `pin` is called if Python needs its `value`."""
        self._trace.floats[buffer] = FloatArgument(value, pin)
        with self._trace.active():
            return TracedFloat(self._storage(buffer).node, value)

    def finish(self, returned: Sequence[Any]) -> tuple[Graph, list[Returned]]:
        """The graph, and how to hand back each returned value. One returned twice is described once."""
        outputs: list[tuple[Buffer, Node]] = []
        described = {
            id(tracer): Returned(buffer, tracer.sizes, tracer.layout.strides, "array")
            for buffer, tracer in self._arrays.items()
        }
        with self._trace.active():
            for value in returned:
                if id(value) not in described:
                    described[id(value)], node = perform(_result, value, f"result{len(outputs)}")
                    outputs.append((described[id(value)].buffer, node))
        for buffer, tracer in self._arrays.items():
            if not isinstance(tracer.storage.node, Input):
                outputs.append((buffer, tracer.storage.node))
        effects, sizes = tuple(self._trace.checks), tuple(self._trace.example.values)
        graph = Graph(self.name, tuple(self._arguments), tuple(outputs), effects, sizes)
        return graph, [described[id(value)] for value in returned]


def _result(value: Any, name: str) -> tuple[Returned, Node]:
    array = as_array(value)
    if not _rearranges_its_storage(array):
        array = Tracer.fresh(array.node, order_of([array], array.ndim))
    whole = Tracer(array.storage)
    buffer = Buffer(name, "result", whole.dtype, whole.sizes, whole.layout.strides)
    kind: Kind = next((kind for cls, kind in _KINDS if isinstance(value, cls)), "array")
    return Returned(buffer, array.sizes, array.layout.strides, kind), whole.node


def _rearranges_its_storage(array: Tracer) -> bool:
    """Whether the array is a reshape or a transposition of all of a storage that the function made."""
    storage = array.storage
    if storage.is_argument or (size := sym.product(array.sizes)) != storage.node.size or size == 0:
        return False
    return not (array.region and array.region.positions) and array.layout.is_dense(array.layout.copy_order())


def is_traced(obj: object) -> bool:
    return isinstance(obj, Traced)

"""What all of one function's code shares: its memory, and its way out when something fails."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tilewright.cpu import services
from tilewright.cpu.llvm.builder import POINTER, Function, Loop, Operand, Value
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F64
from tilewright.ir.expressions import Failure
from tilewright.ir.symbolic import LARGEST_SIZE
from tilewright.machine import Machine


class Context:
    """`status` is 0, or what the function will return. `allocated` buffers get their memory as it runs.

    Values for the `passing` buffers stay in registers.
    """

    _way_out: Loop

    def __init__(
        self,
        code: Function,
        machine: Machine,
        pointers: dict[Buffer, Value],
        call: Value,
        failures: list[Failure],
        allocated: Iterable[Buffer],
        passing: frozenset[Buffer],
    ) -> None:
        self.code, self.machine, self.call, self.passing = code, machine, call, passing
        self.status = code.variable(0)
        self._pointers, self._failures = pointers, failures
        self._heap = {b: (code.variable(code.constant(0, POINTER)), code.variable(-1)) for b in allocated}

    @contextmanager
    def body(self, on_failure: Callable[[], None] | None = None) -> Iterator[None]:
        """Failures jump to the end of this block, where the heap's memory is released after `on_failure`."""
        with self.code.forever() as self._way_out:
            yield
            self._way_out.break_if(self.code.constant(1).ne(0))
        if on_failure:
            with self.code.when(self.status.value.ne(0), likely=False):
                on_failure()
        for pointer, _ in self._heap.values():
            services.release(self.code, pointer.value)

    def number(self, failure: Failure) -> int:
        return self._failures.index(failure) + 1

    def fail_if(self, condition: Value, status: Operand) -> None:
        with self.code.when(condition, likely=False):
            self.status.value = self.code.value(status)
            self._way_out.break_if(condition)

    def pointer(self, buffer: Buffer) -> Value:
        return self._heap[buffer][0].value if buffer in self._heap else self._pointers[buffer]

    def limit_product(self, lengths: list[Value]) -> None:
        """Fails if there would be too many elements. They are counted in floats, as integers could wrap."""
        elements = functools.reduce(operator.mul, (length.to(F64) for length in lengths))
        self.fail_if(elements > float(LARGEST_SIZE), services.OUT_OF_MEMORY)

    def allocate(self, buffer: Buffer, size: Value) -> None:
        """Memory only grows, and by half at least, so that a buffer that keeps growing rarely moves."""
        code, (pointer, room) = self.code, self._heap[buffer]
        size = code.intrinsic("smax", size, 0)
        with code.when(size > room.value, likely=False):
            self.fail_if(size > LARGEST_SIZE, services.OUT_OF_MEMORY)
            services.release(code, pointer.value)
            room.value = code.intrinsic("smax", size, room.value + (room.value >> 1))
            pointer.value = services.acquire(code, room.value * buffer.dtype.itemsize)
            self.fail_if(pointer.value.eq(0), services.OUT_OF_MEMORY)

    def hand_over(self, buffer: Buffer) -> Value:
        """An allocated buffer's memory, which the caller must now release."""
        pointer = self._heap[buffer][0]
        memory, pointer.value = pointer.value, self.code.constant(0, POINTER)
        return memory

"""What all of one function's code shares: its memory, and its way out when something fails."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tilewright.cpu import services
from tilewright.cpu.llvm.builder import POINTER, Function, Loop, Operand, Value
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F64, I64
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
        # A table in memory: as variables, each buffer would add to the code at each way out.
        self._rows = {buffer: row for row, buffer in enumerate(dict.fromkeys(allocated))}
        self._heap = code.stack(I64, 2 * len(self._rows))
        for pointer, room in self._every_row():
            pointer.store(code.constant(0, POINTER))
            room.store(code.constant(-1))

    def _row(self, row: Value | int) -> tuple[Value, Value]:
        """The addresses of an allocated buffer's pointer, and of how many elements it has room for."""
        return self._heap.at(2 * row, I64), self._heap.at(2 * row + 1, I64)

    def _every_row(self) -> Iterator[tuple[Value, Value]]:
        if self._rows:
            with self.code.count(0, len(self._rows)) as row:
                yield self._row(row)

    @contextmanager
    def body(self, on_failure: Callable[[], None] | None = None) -> Iterator[None]:
        """Failures jump to the end of this block, where the heap's memory is released after `on_failure`."""
        with self.code.forever() as self._way_out:
            yield
            self._way_out.break_if(self.code.constant(1).ne(0))
        if on_failure:
            with self.code.when(self.status.value.ne(0), likely=False):
                on_failure()
        for pointer, _ in self._every_row():
            services.release(self.code, pointer.load(POINTER))

    def number(self, failure: Failure) -> int:
        return self._failures.index(failure) + 1

    def fail_if(self, condition: Value, status: Operand) -> None:
        with self.code.when(condition, likely=False):
            self.status.value = self.code.value(status)
            self._way_out.break_if(condition)

    def pointer(self, buffer: Buffer) -> Value:
        return (
            self._row(self._rows[buffer])[0].load(POINTER) if buffer in self._rows else self._pointers[buffer]
        )

    def limit_product(self, lengths: list[Value]) -> None:
        """Fails if there would be too many elements. They are counted in floats, as integers could wrap."""
        elements = functools.reduce(operator.mul, (length.to(F64) for length in lengths))
        self.fail_if(elements > float(LARGEST_SIZE), services.OUT_OF_MEMORY)

    def allocate(self, buffer: Buffer, size: Value) -> None:
        """Memory only grows, and by half at least, so that a buffer that keeps growing rarely moves."""
        code, (pointer, room) = self.code, self._row(self._rows[buffer])
        size, old = code.intrinsic("smax", size, 0), room.load(I64)
        with code.when(size > old, likely=False):
            self.fail_if(size > LARGEST_SIZE, services.OUT_OF_MEMORY)
            services.release(code, pointer.load(POINTER))
            room.store(new := code.intrinsic("smax", size, old + (old >> 1)))
            pointer.store(memory := services.acquire(code, new * buffer.dtype.itemsize))
            self.fail_if(memory.eq(0), services.OUT_OF_MEMORY)

    def hand_over(self, buffer: Buffer) -> Value:
        """An allocated buffer's memory, which the caller must now release."""
        memory = self.pointer(buffer)
        self._row(self._rows[buffer])[0].store(self.code.constant(0, POINTER))
        return memory

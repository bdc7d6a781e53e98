"""Who last wrote each element of a piece of global memory, and who has read it since."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.npu.simulator.faults import SimulationError, cited
from tilewright.npu.simulator.ordering import Access, Clocks

# A first byte, a shape, and strides in bytes.
Strided: TypeAlias = tuple[int, tuple[int, ...], tuple[int, ...]]


class _State(NamedTuple):
    """`holds` is None before anything is written. The `reader` came after those of the state `before`."""

    holds: Buffer | None
    writer: Access | None = None
    reader: Access | None = None
    before: int = 0


class History:
    """Each grain of memory has the number of a state, so that most accesses meet only a few states."""

    def __init__(self, size: int, grain: int, holds: Buffer | None) -> None:
        self._grain = grain
        self._numbers = np.zeros(size // grain + 1, np.uint32)
        self._states = [_State(holds)]

    def _view(self, start: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Array:
        grain = self._grain
        steps = [4 * stride // grain for stride in strides]
        return np.ndarray(
            (*shape, itemsize // grain), np.uint32, self._numbers, 4 * start // grain, (*steps, 4)
        )

    def record(self, buffer: Buffer, where: Strided, writes: bool, access: Access, clocks: Clocks) -> None:
        numbers = self._view(*where, buffer.dtype.itemsize)
        states = self._states

        def check(other: Access | None, done: str) -> None:
            if other and not clocks.precedes(other, access):
                who = other.pipe if other.turn is access.turn else other.turn.name
                raise SimulationError(
                    "race",
                    f"{access.pipe} {'writes' if writes else 'reads'} {buffer.name} while {who} "
                    f"perhaps still {done} the same memory, for {cited(other.statement)}",
                )

        def read(number: int) -> int:
            state = states[number]
            check(state.writer, "writes")
            if state.holds is not buffer:
                raise SimulationError("unwritten read", f"nothing has written all it reads of {buffer.name}")
            states.append(_State(buffer, state.writer, access, number))
            return len(states) - 1

        def write(number: int) -> int:
            check((state := states[number]).writer, "writes")
            while state.reader and state.reader.turn.epoch == access.turn.epoch:
                check(state.reader, "reads")
                state = states[state.before]
            return len(states) - 1

        if writes:
            states.append(_State(buffer, access))
        _replace(numbers, write if writes else read)


def _replace(numbers: Array, change: Callable[[int], int]) -> None:
    """Calls `change` once for each distinct number."""
    flat = numbers.ravel()
    if flat.size == 1 or not (edges := np.flatnonzero(flat[1:] != flat[:-1])).size:
        numbers[...] = change(int(flat[0]))
        return
    starts = np.concatenate([[0], edges + 1])
    distinct, places = np.unique(flat[starts], return_inverse=True)
    changed = np.array([change(number) for number in distinct.tolist()], np.uint32)
    numbers[...] = np.repeat(changed[places], np.diff(starts, append=flat.size)).reshape(numbers.shape)

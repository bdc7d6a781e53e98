"""Instructions, as steps of a core."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import Array
from tilewright.ir.expressions import Expr
from tilewright.ir.symbolic import Int
from tilewright.npu import isa
from tilewright.npu.isa import PIPES, Instruction, Region, Register, Window, legality
from tilewright.npu.isa.meanings import converted
from tilewright.npu.isa.timing import description
from tilewright.npu.machines import Ascend
from tilewright.npu.simulator.cores import Core, S
from tilewright.npu.simulator.faults import Kind, SimulationError
from tilewright.npu.simulator.global_memory import Stretch
from tilewright.npu.simulator.local_memory import Footprint
from tilewright.npu.simulator.placement import Extent, check_placement, footprints
from tilewright.npu.simulator.scalars import evaluator


class _Sized(NamedTuple):
    """What follows from an instruction's sizes. `footprints` is by the offsets of its windows."""

    cycles: float
    description: str
    places: list[Extent]
    bytes_moved: int
    footprints: dict[tuple[int, ...], list[Footprint | None]]


class InstructionStep:
    """Unless it `computes`, it only takes time."""

    def __init__(self, instruction: Instruction, machine: Ascend, computes: bool) -> None:
        self._instruction, self._machine, self._computes = instruction, machine, computes
        self._pipe, self._label = PIPES.index(instruction.pipe), instruction.opcode.name
        _refuse("illegal instruction", *legality.unsupported(instruction, machine))
        self._places = places = (*instruction.reads, *instruction.writes)
        for tile in instruction.tiles:
            check_placement(tile, machine)
        self._region = next((at for at, place in enumerate(places) if isinstance(place, Region)), None)
        sizes = (n for p in places for n in (*p.shape, *(p.strides if isinstance(p, Region) else ())))
        self._variable_sizes = tuple(dict.fromkeys(size for size in sizes if not isinstance(size, int)))
        self._sizes = evaluator(*self._variable_sizes)
        self._offsets = evaluator(*(p.offset if computes or isinstance(p, Region) else 0 for p in places))
        self._scalars = evaluator(*(s for s in instruction.sources if computes and isinstance(s, Expr)))
        self._sized: dict[tuple[int, ...], _Sized | None] = {}
        self._reads, self._crosses = len(instruction.reads), instruction.path in legality.BETWEEN_CORES
        skipped = ex.walk(s for s in instruction.sources if isinstance(s, Expr) and not computes)
        self._skipped_cycles = machine.costs.scalar_memory_cycles * sum(
            isinstance(e, ex.Element) for e in skipped
        )
        moves = instruction.pipe not in ("S", "V", "M")
        self._path = instruction.path if moves else ""

    def _size(self, sizes: tuple[int, ...]) -> _Sized | None:
        instruction, known = self._instruction, dict(zip(self._variable_sizes, sizes, strict=True))

        def size(value: Int) -> int:
            return value if isinstance(value, int) else known[value]

        places = []
        for place in self._places:
            shape, itemsize = tuple(map(size, place.shape)), place.dtype.itemsize
            steps = place.strides if isinstance(place, Region) else (place.pitch, 1)
            strides = tuple(size(step) * itemsize * (n > 1) for step, n in zip(steps, shape, strict=True))
            if min(shape, default=1) <= 0:
                return None
            places.append((shape, strides, itemsize + sum(map(lambda n, s: (n - 1) * s, shape, strides))))
        _refuse("illegal instruction", *legality.mismatched(instruction, size))
        _refuse("copy limit", *legality.beyond_copy_fields(instruction, self._machine, size))
        moved = math.prod(places[-1][0]) * self._places[-1].dtype.itemsize
        cycles = isa.cycles(instruction, self._machine, size)
        return _Sized(cycles, description(instruction, size), places, moved, {})

    def __call__(self, core: Core) -> None:
        sizes = self._sizes(core)
        if sizes not in self._sized:
            self._sized[sizes] = self._size(sizes)
        if not (sized := self._sized[sizes]):
            return
        core.chip.priced[sized.description] = sized.cycles
        if self._path:
            core.chip.bytes_moved[self._path] += sized.bytes_moved
        offsets, scalars = self._offsets(core), self._scalars(core)
        core.free[S] += self._skipped_cycles
        if self._region is None or self._pipe == S:
            end = arrival = core.occupy(self._pipe, sized.cycles, self._label)
        else:
            end, arrival = self._transfer(core, sized, self._region, offsets[self._region])
        if self._computes:
            self._compute(core, self._arrays(core, sized, offsets, arrival), scalars, end)

    def _transfer(self, core: Core, sized: _Sized, at: int, offset: int) -> tuple[float, float]:
        """When the pipe is free again, and when the data is there."""
        region, (shape, strides, reach), pipe = self._places[at], sized.places[at], self._pipe
        assert isinstance(region, Region)
        tensor, writes = core.tensors[region.buffer], at > 0
        keeps = region.buffer not in core.task.bypassed or (writes and not self._machine.stores_can_bypass)
        where = (first := tensor.locate(offset, reach)), shape, strides
        start = core.reached = core.issue(pipe)
        end, arrival = core.chip.shared.transfer(tensor, where, writes, keeps, start, sized.cycles)
        core.free[pipe], core.done[pipe] = end, max(arrival, core.done[pipe])
        core.spans[pipe].append((self._label, start, end))
        # Loads are too many to tell apart.
        stretch = Stretch(tensor.allocation, first, first + reach, True) if writes else tensor.whole(False)
        core.finish_with(stretch, arrival)
        return end, arrival

    def _arrays(self, core: Core, sized: _Sized, offsets: tuple[int, ...], arrival: float) -> list[Array]:
        """Each place's memory, once the access to it has been checked."""
        access, clocks, arrays = core.access(self._pipe), core.task.clocks, []
        clock = clocks.known[core.lanes[self._pipe]] if clocks else []
        key = offsets if self._region is None else (*offsets[: self._region], *offsets[self._region + 1 :])
        if key not in sized.footprints:
            sized.footprints[key] = footprints(self._instruction, sized.places, offsets)
        for at, (place, where) in enumerate(zip(self._places, sized.footprints[key], strict=True)):
            writes = at >= self._reads
            if isinstance(place, Window) and where:
                owner = self._receiver(core) if writes and self._crosses else core
                arrays.append(owner.memory(place.tile.memory).touch(place, where, writes, access, clock))
            else:
                assert isinstance(place, Region)
                tensor, (shape, strides, reach) = core.tensors[place.buffer], sized.places[at]
                first = tensor.locate(offsets[at], reach)
                core.touch(tensor, (first, shape, strides), writes, access, arrival)
                if self._pipe == S:
                    core.finish_with(tensor.whole(writes), arrival)
                arrays.append(np.ndarray(shape, place.dtype, tensor.allocation.bytes, first, strides))
        return arrays

    def _receiver(self, core: Core) -> Core:
        return core.other_side[self._instruction.half if self._label == "drain" else 0]

    def _compute(self, core: Core, arrays: list[Array], scalars: tuple[Any, ...], end: float) -> None:
        instruction, places, given = self._instruction, iter(arrays), iter(scalars)
        sources = [next(given if isinstance(source, Expr) else places) for source in instruction.sources]
        if self._pipe != S:
            core.task.defer(end, functools.partial(self._apply, sources, *places))
            return
        core.task.catch_up(end)
        if isinstance(instruction.target, Register):
            core.values[instruction.target] = sources[0].flat[0]
        else:
            next(places)[...] = sources[0]

    def _apply(self, sources: list[Any], target: Array, scratch: Array | None = None) -> None:
        name = self._label
        if name in ("load", "store"):
            target[...] = sources[0].view(target.dtype).reshape(target.shape)
        elif name in ("convert", "drain"):
            target[...] = converted(sources[0], target.dtype).reshape(target.shape)
        elif name == "iota":
            target[...] = sources[0] + np.arange(target.size)
        else:
            target[...] = self._instruction.opcode.meaning(*sources)


def _refuse(kind: Kind, *reasons: str) -> None:
    if reasons:
        raise SimulationError(kind, "; ".join(reasons))

"""What a group's vector stages ask of a vector core, for many tile sizes at once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import BLOCK_BYTES, OPCODES
from tilewright.npu.lowering import orientation
from tilewright.npu.lowering.demand import demand
from tilewright.npu.lowering.strips import WIDTH
from tilewright.npu.machines import Ascend
from tilewright.npu.scheduling import buffers_needed
from tilewright.passes.kernels.costs.tilings import Amount, Tilings, ceil
from tilewright.passes.stages import access

# In cycles: to start a vector instruction, and for the scalar pipe to issue a copy and to make one element.
INSTRUCTION_CYCLES, ISSUE_CYCLES, ELEMENT_CYCLES = 35, 10, 40
WORD_BYTES = 4
# Masks and the working space of single instructions.
SPARE_BYTES = 3072


@dataclass
class Pipes:
    """Cycles that one tile keeps each pipe busy."""

    load: Amount = 0
    compute: Amount = 0
    store: Amount = 0

    @property
    def longest(self) -> Amount:
        return np.maximum(np.maximum(self.load, self.compute), self.store)

    @property
    def total(self) -> Amount:
        return self.load + self.compute + self.store


class _Shape:
    """A stage's tile as lowering will see it: `loops` times `rows` x `columns`."""

    def __init__(self, stage: Assign, tilings: Tilings, flat: bool, share: float) -> None:
        self.stage, self._tilings, self._onward = stage, tilings, orientation.continuations(stage)
        self.variables = orientation.tile_variables(stage)
        self.column = self.variables[-1]
        self.columns = self._run(self.column) if flat else tilings.extent(self.column)
        rest = tilings.points(stage.variables) / self.columns
        runs = map(self._run, orientation.row_variables(stage, self.column))
        rows = np.minimum(rest, functools.reduce(np.maximum, runs, 1))
        self.loops, self.rows = rest / rows, rows * share

    def _run(self, variable: Var) -> Amount:
        extent = self._tilings.extent(variable)
        if variable not in self._onward:
            return extent
        return np.where(extent == sym.most(variable.size), extent * self._run(self._onward[variable]), extent)

    def nbytes(self, itemsize: int, element: Element | None = None) -> Amount:
        """Of a value over the whole tile, or over the part of it that `element` has."""
        has_columns = element is None or self.column in element.free
        has_rows = element is None or any(v is not self.column for v in access.used(element, self.stage))
        if not has_columns:
            return ceil((self.rows if has_rows else 1) * itemsize, BLOCK_BYTES) * BLOCK_BYTES
        return (self.rows if has_rows else 1) * ceil(self.columns * itemsize, BLOCK_BYTES) * BLOCK_BYTES

    def is_whole(self, element: Element) -> bool:
        return element.free.issuperset(self.variables)


class VectorWork:
    """`exchanged` locals pass through global memory to or from a cube. A core has a `share` of a tile."""

    def __init__(
        self,
        stages: Sequence[Assign],
        tilings: Tilings,
        machine: Ascend,
        exchanged: set[Buffer],
        share: float,
    ) -> None:
        self._tilings, self._machine = tilings, machine
        self._locals = tilings.schedule.locals - exchanged
        flat = orientation.fewest_variables(stages) == 1
        self._shapes = [_Shape(stage, tilings, flat, share) for stage in stages if stage.variables]

    @property
    def stage_count(self) -> int:
        return len(self._shapes)

    def pipes(self, kept: Amount) -> Pipes:
        """Where `kept`, values stay in UB for later stages. Elsewhere each copies all that it touches."""
        pipes, seen, costs = Pipes(), set[Buffer](), self._machine.costs
        for shape in self._shapes:
            stage, times = shape.stage, shape.loops * self._tilings.repeats(shape.stage.variables)
            stays = kept & (shape.loops == 1)
            pipes.compute = pipes.compute + times * self._arithmetic(shape)
            for load in stage.loads:
                copies = np.where(stays & (load.buffer in seen | self._locals), 0, times)
                pipes.load = pipes.load + copies * self._copy(load, shape, costs.load_bytes_per_cycle)
            copies = np.where(stays & (stage.target.buffer in self._locals), 0, times)
            pipes.store = pipes.store + copies * self._copy(stage.target, shape, costs.store_bytes_per_cycle)
            seen.update(element.buffer for element in stage.accesses)
        return pipes

    def _arithmetic(self, shape: _Shape) -> Amount:
        needs, repeat = demand(shape.stage, shape.variables), self._machine.vector_bytes // WORD_BYTES
        padded = shape.rows * ceil(shape.columns, repeat)
        repeats = np.where(shape.columns % WIDTH == 0, ceil(shape.rows * shape.columns, repeat), padded)
        turned = sum(access.stride(element, shape.column) > 1 for element in shape.stage.accesses)
        slow = needs.scalar_operations + 2 * (shape.stage.kind in ("scan", "scatter", "sort"))
        return (
            needs.instructions * INSTRUCTION_CYCLES
            + repeats * (needs.repeat_cycles + turned * OPCODES["transpose"].repeat_cycles)
            + slow * ELEMENT_CYCLES * shape.rows * (shape.columns if needs.scalar_operations else 1)
        )

    def _copy(self, element: Element, shape: _Shape, rate: float) -> Amount:
        costs, nbytes = self._machine.costs, shape.nbytes(element.dtype.itemsize, element)
        used = access.used(element, shape.stage)
        run = access.contiguous_variable(element, used)
        length = shape.columns if run is shape.column else 1 if run is None else self._tilings.extent(run)
        blocks = ceil(length * element.dtype.itemsize, BLOCK_BYTES)
        runs = nbytes / (element.dtype.itemsize if run is None else blocks * BLOCK_BYTES)
        # An index with quotients is copied in a few pieces, and one with lookups run by run.
        copies = np.minimum(runs, 1 + 3 * sum(element.step(variable) is None for variable in used))
        copies = runs if element.children else copies
        return copies * (costs.copy_cycles + ISSUE_CYCLES) + np.maximum(nbytes, runs * BLOCK_BYTES) / rate

    def nbytes(self, level: int) -> Amount:
        """The UB that a buffer plan of this level needs for whole tiles."""
        copied: dict[tuple[bool, Buffer, int], tuple[Amount, bool]] = {}
        held: dict[Buffer, Amount] = {}
        working: Amount = 0
        most = 0
        for shape in self._shapes:
            stage, needs = shape.stage, demand(shape.stage, shape.variables)
            for place, element in enumerate(stage.accesses):
                nbytes = shape.nbytes(element.dtype.itemsize, element)
                if element.buffer in self._locals:
                    held[element.buffer] = np.maximum(held.get(element.buffer, 0), nbytes)
                elif place == 0 or (True, element.buffer, 0) not in copied:
                    number = sum(other.buffer is element.buffer for other in stage.accesses[1:place])
                    copied[place == 0, element.buffer, number] = nbytes, shape.is_whole(element)
            # The last value that a map makes is its target.
            temporaries = max(0, needs.temporaries - (not stage.over))
            vector = np.maximum(shape.rows, shape.columns * (len(shape.variables) > 1)) * WORD_BYTES
            working = np.maximum(working, temporaries * shape.nbytes(WORD_BYTES) + needs.vectors * vector / 4)
            most = max(most, temporaries)
        inputs, outputs = (
            sum(whole for key, (_, whole) in copied.items() if key[0] == side) for side in (False, True)
        )
        saving = (buffers_needed(inputs, outputs, most, level) + 1) / (
            buffers_needed(inputs, outputs, most, 2) + 1
        )
        doubled = 2 * sum(nbytes for nbytes, _ in copied.values())
        return (doubled + working) * saving + sum(held.values()) + SPARE_BYTES

"""The cost model: estimates a group's cycles for many tile sizes at once.

Sizes are NumPy arrays that broadcast against each other, so each formula reads as if for one tiling.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes import access, matrix
from tilewright.passes.groups import Axis, Group
from tilewright.passes.streaming import Stream

Amount: TypeAlias = Any  # A number, or an array of one for each tiling.

# In cycles.
KERNEL_OVERHEAD = 400
STAGE_OVERHEAD = 25
ROW_OVERHEAD = 3
HORIZONTAL_OVERHEAD = 12
# In cycles for each vector's worth of elements.
COPY, TRANSPOSE = 1.5, 3.5
# Starting a new run of addresses costs as much as this many bytes, while the prefetcher catches up.
RUN_BYTES = 256
# The matrix unit hides most of the time that its operands take to arrive.
EXPOSED_BY_CONTRACTION = 0.4


@dataclass(frozen=True, eq=False)
class Schedule:
    """A way to run a group, short of its tile sizes.

    `grid` is shared among cores. `lanes` has one variable of each contraction for the matrix unit's
    columns; a summed variable means dot products. `conditions` come from `masks.live_conditions`.
    """

    group: Group
    grid: tuple[Axis, ...]
    locals: frozenset[Buffer]
    lanes: frozenset[Var]
    stream: Stream | None = None
    conditions: tuple[Int, ...] = ()

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (*self.grid, self.stream.axis) if self.stream else self.grid


def _ceil(amount: Amount, step: Amount) -> Amount:
    return -(-amount // step)


class Estimate:
    """`work` is the cycles of all tiles together, and `time` how long the machine takes over them."""

    def __init__(self, schedule: Schedule, sizes: dict[Axis, Amount], machine: Machine) -> None:
        self._schedule, self._machine = schedule, machine
        self._sizes = {variable: size for axis, size in sizes.items() for variable in axis.variables}
        counts = {axis: _ceil(sym.most(axis.size), size) for axis, size in sizes.items()}
        stream, stages = schedule.stream, schedule.group.stages
        self._steps = counts[stream.axis] * self._live_share() if stream else 1
        self._streamed = stream.axis.variables if stream else ()

        tile = sum(
            self._repeats(stage.variables) * (STAGE_OVERHEAD + self._compute(stage)) for stage in stages
        )
        tile = tile + self._traffic(stages)
        # Even tiles need no code for an edge.
        tile = tile * (1 + 0.005 * sum(sym.most(axis.size) % size != 0 for axis, size in sizes.items()))
        tiles = math.prod(counts[axis] for axis in schedule.grid)
        self.work = tiles * tile
        # Cores never finish quite together, and smaller tiles even that out.
        shared = (_ceil(tiles, machine.cores) + 0.15) * tile + machine.dispatch_cycles
        self.time = KERNEL_OVERHEAD + np.minimum(self.work, shared) + self._combining(counts)

    def _extent(self, variable: Var) -> Amount:
        return self._sizes[variable] if variable in self._sizes else sym.most(variable.size)

    def _points(self, variables: Iterable[Var]) -> Amount:
        return math.prod(map(self._extent, variables))

    def _repeats(self, variables: Iterable[Var]) -> Amount:
        return self._steps if any(variable in self._streamed for variable in variables) else 1

    def _live_share(self) -> Amount:
        """The share of a stream's tiles that its masks leave."""
        share: Amount = 1
        for condition in self._schedule.conditions:
            low, high = sym.bounds(condition)
            blur = sum(
                abs(sym.static(sym.coefficient(condition, v) or 0)) * self._extent(v)
                for v in sym.free(condition)
            )
            share = share * np.clip(0.5 + (low + high + 0.7 * blur) / (high - low), 0.05, 1)
        return share

    def _inner(self, stage: Assign) -> Var:
        """The variable of the stage's vectors. What a contraction puts along the lanes stays there."""
        axes = (axis for axis in self._schedule.axes if not self._schedule.lanes.isdisjoint(axis.variables))
        lanes = (v for axis in axes for v in stage.axes if v in axis.variables)
        return next(lanes, access.memory_order(stage)[-1])

    def _compute(self, stage: Assign) -> Amount:
        if stage.kind == "contract":
            return self._contract(stage)
        if not stage.variables:
            return ex.cost([stage.value])
        inner = self._inner(stage)
        lanes = self._machine.vector_bytes // max(4, *(a.dtype.itemsize for a in stage.accesses))
        cycles = (
            ex.cost([stage.value], inner) + len(stage.accesses)
        ) / self._machine.vector_operations_per_cycle
        cycles += TRANSPOSE * sum(self._crosses(a, inner) for a in stage.accesses)
        row = _ceil(self._extent(inner), lanes) * cycles + (
            HORIZONTAL_OVERHEAD if inner in stage.over else ROW_OVERHEAD
        )
        return self._points(v for v in stage.variables if v is not inner) * row

    def _crosses(self, element: Element, variable: Var) -> bool:
        """Whether a vector along `variable` cuts across the rows of a buffer whose layout is fixed."""
        return element.buffer not in self._schedule.locals and access.stride(element, variable) > 1

    def _contract(self, stage: Assign) -> Amount:
        machine, dtype = self._machine, stage.value.dtype
        (lane,) = self._schedule.lanes.intersection(stage.variables)
        lanes, (height, _) = machine.lanes(dtype), machine.matrix_tile
        vectors, depth = _ceil(self._extent(lane), lanes), self._points(stage.over)
        rest = self._points(v for v in stage.variables if v is not lane)
        if lane in stage.over:
            cycles = rest * (1.2 * vectors + 6) / machine.vector_operations_per_cycle
            return cycles + sum(self._packing(factor, lane, stage, 0) for factor in access.factors(stage))
        wide, narrow = sorted(access.factors(stage), key=lambda factor: lane not in factor.free)
        rows = self._points(v for v in stage.axes if v not in wide.free)
        # A partial register tile takes about half as long as it saves.
        columns = (vectors + _ceil(self._extent(lane), machine.panel(dtype)) * machine.matrix_tile[1]) / 2
        filled = (rows + _ceil(rows, height) * height) / (2 * rows)
        cycles = rest * columns * filled * (1 + 6 / depth) / machine.vector_operations_per_cycle
        cycles = (
            cycles
            + self._packing(wide, lane, stage, rows)
            + self._packing(narrow, None, stage, vectors * lanes)
        )
        return cycles + self._points(stage.axes) / lanes * TRANSPOSE * self._crosses(stage.target, lane)

    def _packing(self, factor: ex.Expr, lane: Var | None, stage: Assign, uses: Amount) -> Amount:
        """Cycles, for each run of the stage, to bring a factor into the form that the matrix unit reads."""
        loads = [expr for expr in ex.walk([factor]) if isinstance(expr, Element)]
        if lane is not None and any(self._crosses(load, lane) for load in loads):
            each: Amount = TRANSPOSE
        elif isinstance(factor, Element):
            packs = factor.buffer not in self._schedule.locals and matrix.repays_packing(
                factor, stage, uses, self._machine
            )
            each = (TRANSPOSE if lane is None else COPY) * packs
        else:
            each = COPY
        each = each + ex.cost([factor]) / self._machine.vector_operations_per_cycle
        variables = factor.free.intersection(stage.variables)
        vectors = self._points(variables) / self._machine.lanes(stage.value.dtype)
        return vectors * each * self._repeats(variables) / self._repeats(stage.variables)

    def _cycles_per_byte(self, footprint: Amount) -> Amount:
        """For data that is used again after `footprint` bytes have gone by. The nearest memory is free."""
        memories = self._machine.memories
        rates = [
            0,
            *(1 / memory.bytes_per_cycle for memory in memories[1:]),
            2 / memories[-1].bytes_per_cycle,
        ]
        sizes = [math.log(memory.size * share) for memory in memories for share in (0.5, 1.5)]
        return np.interp(np.log(footprint + 1), sizes, [rate for rate in rates for _ in "ab"][1:-1])

    def _traffic(self, stages: tuple[Assign, ...]) -> Amount:
        """Cycles that one tile spends on memory: fetching what it hasn't seen, and revisiting the rest."""
        fetching: Amount = 0
        revisited: Amount = 0
        held: dict[Buffer, Amount] = {}
        seen: dict[Buffer, Assign] = {}
        for stage in stages:
            exposed = EXPOSED_BY_CONTRACTION if stage.kind == "contract" else 1
            for element in dict.fromkeys(stage.accesses):
                buffer, variables = element.buffer, element.free.intersection(stage.variables)
                size = self._points(variables) * buffer.dtype.itemsize
                local = buffer in self._schedule.locals
                if not local and seen.setdefault(buffer, stage) is stage:
                    fetching = fetching + exposed * self._repeats(variables) * self._fetch(
                        element, stage, size
                    )
                    repeated = self._streamed and not any(
                        variable in self._streamed for variable in variables
                    )
                    if not (repeated or self._is_revisited(element, stage)):
                        continue
                revisited = revisited + exposed * self._repeats(stage.variables) * size
                shrinks = not local or not self._schedule.stream or buffer in self._schedule.stream.private
                if (
                    stage.kind == "contract"
                    and element is not stage.target
                    and not local
                    and self._repeats(variables) is self._repeats(stage.variables)
                ):
                    size = size * np.minimum(
                        1, matrix.depth(self._machine, buffer.dtype) / self._points(stage.over)
                    )
                held[buffer] = size if shrinks else size * self._repeats(variables)
        return fetching + revisited * self._cycles_per_byte(sum(held.values()))

    def _is_revisited(self, element: Element, stage: Assign) -> bool:
        """Whether the stage by itself comes back to the element's cache lines."""
        if stage.kind == "contract":
            return element is stage.target or not self._schedule.lanes.isdisjoint(element.free)
        inner = access.memory_order(stage)[-1] if stage.variables else None
        return inner is not None and 1 < access.stride(element, inner) < math.inf and len(element.free) > 1

    def _fetch(self, element: Element, stage: Assign, size: Amount) -> Amount:
        run: Amount = 1
        for variable in sorted(
            element.free.intersection(stage.variables), key=lambda v: access.stride(element, v)
        ):
            step = access.stride(element, variable)
            run = np.where(step <= 2 * run, run * self._extent(variable), run)
        shared_by_tiles = any(axis.of(stage) not in element.free for axis in self._schedule.grid)
        whole = element.buffer.nbytes
        rate = self._cycles_per_byte(
            whole if shared_by_tiles else max(whole, 2 * self._machine.largest_private.size)
        )
        return (
            rate * size * (1 + RUN_BYTES / np.maximum(run * element.dtype.itemsize, self._machine.alignment))
        )

    def _combining(self, counts: dict[Axis, Amount]) -> Amount:
        """Cycles to combine partial results, where the grid cuts through a reduction."""
        cycles: Amount = 0
        for stage in self._schedule.group.stages:
            parts = math.prod(counts[axis] for axis in self._schedule.grid if axis.of(stage) in stage.over)
            size = parts * access.points(stage.axes) * stage.value.dtype.itemsize
            overhead = KERNEL_OVERHEAD + self._machine.dispatch_cycles / 2
            cycles = cycles + (parts > 1) * (overhead + size / self._machine.shared.bytes_per_cycle)
        return cycles

"""Plans for a GPU: tiles are powers of two that fit a core's registers, and there must be enough of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from tilewright.cuda import costs, factors
from tilewright.cuda.lowering import for_gpu
from tilewright.cuda.sizes import LARGEST_TILE, LEAST_TERMS, padded, padded_points, reserved
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Allocate, Assign, Loop, Statement, buffers_of, walk
from tilewright.ir.symbolic import Int
from tilewright.passes.kernels.costs import Amount, Schedule, Tilings
from tilewright.passes.kernels.planning import Planner
from tilewright.passes.kernels.schedules import schedules
from tilewright.passes.stages import access
from tilewright.passes.stages.groups import Axis, Group


@dataclass(frozen=True)
class GpuPlanner(Planner):
    is_fast: bool = False

    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        return super().laid_out(for_gpu(body, self.is_fast))

    def demoted(self, stage: Assign) -> Assign:
        if stage.kind != "contract":
            return stage
        left, right = access.factors(stage)
        is_regular = left.free & right.free >= set(stage.over) and left.free | right.free >= set(stage.axes)
        is_large = all(access.own_variables(stage)) and 2 * access.points(stage.over) >= LEAST_TERMS
        suits = is_regular and is_large and factors.passes(stage, self.is_fast)
        return stage if suits else stage.replace(kind="reduce")

    def always_merges(self, group: Group) -> bool:
        return all(stage.kind == "map" for stage in group.stages)

    def stays_in_control(self, loop: Loop) -> bool:
        """A kernel can't allocate, so the host must be able to reserve what each of its programs needs."""
        inner = {variable for statement in walk([loop]) for variable in statement.binds}
        sizes = [(s.buffer, s.size) for s in walk([loop]) if isinstance(s, Allocate)]
        sizes += ((b, b.span) for b in set(buffers_of([loop])) - dict(sizes).keys() if b.space == "workspace")
        return any(
            not inner.isdisjoint(sym.free(size))
            and reserved(self.machine.cores * size * buffer.dtype.itemsize, lambda v: v not in inner) is None
            for buffer, size in sizes
        )

    def schedules(self, group: Group, private: set[Buffer]) -> Iterator[Schedule]:
        """Triton chooses the tensor cores' layouts itself, so there are no lanes to choose."""
        return schedules(group, private, [frozenset()])

    def candidates(self, axis: Axis, schedule: Schedule) -> list[int]:
        # Within a user's loop, cutting a tile would take it out of the registers.
        stages = schedule.group.stages
        if self.machine.cores == 1 and all(_points(stage) <= LARGEST_TILE for stage in stages):
            return [axis.typical]
        powers = (1 << shift for shift in range(padded(axis.typical).bit_length()))
        is_summed = schedule.group.reduces(axis) and axis in schedule.grid
        return sorted({min(size, axis.typical) for size in powers if is_summed or size <= LARGEST_TILE})

    def estimate(self, tilings: Tilings) -> tuple[Amount, Amount]:
        return costs.estimate(tilings, self.is_fast)

    def settled(self, sizes: dict[Axis, int], schedule: Schedule) -> dict[Axis, Int | None]:
        def settled(axis: Axis, size: int) -> int | None:
            is_whole = size >= axis.typical and (isinstance(axis.size, int) or schedule.group.reduces(axis))
            if is_whole and axis in schedule.grid:
                return None
            return size if size < axis.typical else min(padded(size), max(1, sym.most(axis.size)))

        return {axis: settled(axis, size) for axis, size in sizes.items()}


def _points(stage: Assign) -> int:
    return padded_points(v.size for v in (stage.axes if stage.kind == "contract" else stage.variables))

"""The steps of scheduling, in order."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

from tilewright.errors import CompileError
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import transform
from tilewright.npu.isa import Body, Instruction, Routine
from tilewright.npu.machines import Ascend, OnChip
from tilewright.npu.scheduling import branches, loops, ordering, spills
from tilewright.npu.scheduling.buffers import LEVELS, UNBUFFERED, Layout, layouts
from tilewright.npu.scheduling.flags import Synchroniser
from tilewright.npu.scheduling.lifetimes import lifetimes
from tilewright.npu.scheduling.unrolling import Unrolled


class DoesNotFit(CompileError):
    """Some instruction needs more of a core's memory than there is."""


@dataclass(frozen=True)
class Plan:
    """An ordered and unrolled body, and where its tiles go."""

    body: Body
    layouts: dict[OnChip, Layout]
    machine: Ascend

    @property
    def bytes(self) -> dict[OnChip, int]:
        return {memory: layout.nbytes for memory, layout in self.layouts.items()}

    @property
    def buffers(self) -> dict[OnChip, int]:
        return {memory: layout.buffers for memory, layout in self.layouts.items()}

    @property
    def overflowing(self) -> list[OnChip]:
        return [memory for memory, size in self.bytes.items() if size > self.machine.capacity[memory]]

    @property
    def fits(self) -> bool:
        return not self.overflowing

    def placed(self) -> Body:
        tiles = {t: t.placed(at) for layout in self.layouts.values() for t, at in layout.addresses.items()}
        return transform(
            self.body,
            lambda s: [s.with_tiles(lambda tile: tiles.get(tile, tile)) if isinstance(s, Instruction) else s],
        )


def plan_buffers(
    body: Body, machine: Ascend, level: int, shared: Collection[Buffer] = (), lowest: int | None = None
) -> Plan:
    """The plan for UB at `level`, even if it doesn't fit, unless it may fall as far as `lowest`.

    Another core of the task may write the `shared` buffers.
    """
    body = loops.coalesced(loops.pinned(loops.without_single_trips(body), shared))
    unrolled = Unrolled(ordering.by_value(body, machine), looks_ahead=level == max(LEVELS))
    found = layouts(unrolled.body, unrolled.origins, machine, level, level if lowest is None else lowest)
    return Plan(unrolled.body, found, machine)


def schedule(routine: Routine, machine: Ascend, level: int = 2) -> Routine:
    """Where UB is too small for `level`, it takes a lower one, then no overlap, and then spills."""
    scratch, bodies = list(routine.scratch), {}
    shared = {*routine.scratch, *routine.written}
    for kind, body in routine.bodies.items():
        plan = plan_buffers(body, machine, level, shared, lowest=UNBUFFERED)
        if not plan.fits:
            plan = _squeezed(ordering.by_value(body, machine), routine, machine, scratch)
        ordered = ordering.by_memory(branches.split(plan.placed()), shared)
        bodies[kind] = branches.joined(Synchroniser(machine, scratch)(ordered))
    return dataclasses.replace(
        routine, cube=bodies.get("cube"), vector=bodies.get("vector"), scratch=tuple(scratch)
    )


def _squeezed(body: Body, routine: Routine, machine: Ascend, scratch: list[Buffer]) -> Plan:
    """A plan with nothing pinned or unrolled. It adds to `scratch` a home for each tile that it spills."""
    originals = set(lifetimes(body))
    while not (plan := Plan(body, layouts(body, {}, machine, UNBUFFERED, UNBUFFERED), machine)).fits:
        memory = plan.overflowing[0]
        if memory != "UB" or (tile := spills.victim(body, originals)) is None:
            raise DoesNotFit(
                f"a tile needs {plan.bytes[memory]} bytes of {memory}, and {machine.name} has "
                f"{machine.capacity[memory]}. Choose a smaller `tile`"
            )
        size, (cores, core) = (
            tile.rows * tile.columns,
            (machine.vectors_per_cube, routine.half) if routine.half is not None else (1, 0),
        )
        scratch.append(home := Buffer(f"{tile.name}_spill", "local", tile.dtype, (cores * size,), (1,)))
        body = spills.spilled(body, tile, home, core * size, machine)
    return plan

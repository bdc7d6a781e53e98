"""The Ascend chips as data. Sizes and clocks are the vendor's; `npu.costs` has the rates."""

import functools
import os
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from tilewright.machine import Machine, Memory
from tilewright.npu.costs import Costs

KIB = 1024
MIB = KIB * KIB

# UB belongs to a vector core, and the others to a cube core.
OnChip: TypeAlias = Literal["UB", "L1", "L0A", "L0B", "L0C"]


@dataclass(frozen=True)
class CopyLimits:
    """What one copy between global memory and UB can do.

    It has up to `dimensions` nested counts: the run itself, the number of runs, and outer loops.
    `gap_blocks` limits the gap between runs in UB, in 32-byte units.
    """

    dimensions: int
    runs: int = 4095
    run_bytes: int = (1 << 21) - 1
    gap_blocks: int = (1 << 32) - 1
    loop_count: int = (1 << 21) - 1
    loop_stride_bytes: int = (1 << 21) - 1


@dataclass(frozen=True, kw_only=True)
class Ascend(Machine):
    """`cores` counts the vector cores, and `memories` is what one of them sees.

    `processor` names the instruction set, as the assembler's `--pto-arch` does.
    `vector_barriers`: whether dependent vector instructions need a barrier between them.
    `fuses_vectors`: whether a chain of vector instructions can keep its values in registers.
    `stores_can_bypass`: whether stores, like loads, can go past L2.
    `exchanges_directly`: whether a cube core and its vector cores can copy to each other's memories.
    `flag_ids` is how many flags may be used for each ordered pair of pipes.
    """

    cube_cores: int
    hertz: float
    cube_memories: tuple[tuple[OnChip, int], ...]
    dram_bytes_per_second: float
    copies: CopyLimits
    vector_barriers: bool
    fuses_vectors: bool
    stores_can_bypass: bool
    exchanges_directly: bool
    flag_ids: int = 6
    costs: Costs = field(default_factory=Costs)

    @property
    def vectors_per_cube(self) -> int:
        return self.cores // self.cube_cores

    @functools.cached_property
    def capacity(self) -> dict[OnChip, int]:
        """The bytes in each of a core's own memories."""
        return {"UB": self.nearest.size, **dict(self.cube_memories)}

    def with_costs(self, path: str | os.PathLike[str]) -> "Ascend":
        """This chip, with the costs in a file like those that `Profile.save_costs` writes."""
        return replace(self, costs=self.costs.updated_from(path, self.name))


def _chip(name: str, cube_cores: int, ub: int, l0c: int, l2: int, **traits: object) -> Ascend:
    costs = Costs()
    return Ascend(
        name,
        cores=2 * cube_cores,
        vector_bytes=256,
        vector_registers=32,
        matrix_tile=(16, 1),
        memories=(Memory("UB", ub, 256), Memory("L2", l2, costs.load_bytes_per_cycle)),
        alignment=32,
        vector_operations_per_cycle=0.5,
        dispatch_cycles=costs.schedule_cycles + costs.completion_cycles + costs.resolution_cycles,
        back_end="npu",
        cube_cores=cube_cores,
        cube_memories=(("L1", 512 * KIB), ("L0A", 64 * KIB), ("L0B", 64 * KIB), ("L0C", l0c)),
        **traits,  # type: ignore[arg-type]
    )


@functools.cache
def ascend_910b() -> Ascend:
    return _chip(
        "ascend-910b",
        cube_cores=24,
        ub=192 * KIB,
        l0c=128 * KIB,
        l2=192 * MIB,
        processor="a3",
        hertz=1.85e9,
        dram_bytes_per_second=1.4e12,
        copies=CopyLimits(dimensions=2),
        vector_barriers=True,
        fuses_vectors=False,
        exchanges_directly=False,
        stores_can_bypass=False,
    )


@functools.cache
def ascend_950() -> Ascend:
    """Its costs are the 910B's, in cycles: nothing calibrates them."""
    return _chip(
        "ascend-950",
        cube_cores=32,
        ub=248 * KIB,
        l0c=256 * KIB,
        l2=128 * MIB,
        processor="a5",
        hertz=1.65e9,
        dram_bytes_per_second=3.2e12,
        copies=CopyLimits(dimensions=4, gap_blocks=(1 << 16) - 1),
        vector_barriers=False,
        fuses_vectors=True,
        exchanges_directly=True,
        stores_can_bypass=True,
    )

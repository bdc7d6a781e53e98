"""When a task may start: once the stores that it needs, and the loads that it might spoil, are done."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tilewright.ir.levels import Block
from tilewright.npu.simulator.global_memory import Stretch, Tensor
from tilewright.passes.tasks import regions

KEPT_BLOCKS = 64
_regions_of = functools.lru_cache(KEPT_BLOCKS)(regions.block_regions)


def stretches(block: Block, tensors: Sequence[Tensor], tiles: range) -> list[Stretch]:
    """All that these tiles can touch, as it is known before they run."""
    given = dict[object, Tensor](zip(block.parameters, tensors, strict=True))
    return [
        given[region.memory].stretch(region.written, *regions.bytes_touched(block, region, tiles))
        for region in _regions_of(block)
    ]


@dataclass
class Producers:
    """Some tasks, and all that they in turn wait for. `bits` has a bit for each.

    `under_way` has, for each that may still be at work, when its accesses end, the latest first.
    """

    bits: int = 0
    started: float = 0
    under_way: dict[int, list[tuple[Stretch, float]]] = field(default_factory=dict)

    def include(self, other: "Producers") -> None:
        self.bits |= other.bits
        self.started = max(self.started, other.started)
        self.under_way |= other.under_way

    def add(self, bit: int, start: float, finished_with: Mapping[Stretch, float]) -> None:
        """Includes a task that waited for the others."""
        every = self.under_way | {bit: sorted(finished_with.items(), key=lambda access: -access[1])}
        self.bits, self.started = self.bits | bit, start
        self.under_way = {task: ends for task, ends in every.items() if ends and ends[0][1] > start}

    def release(self, needs: Sequence[Stretch]) -> float:
        latest = self.started
        for ends in self.under_way.values():
            for stretch, end in ends:
                if end <= latest:
                    break
                if any(map(stretch.conflicts, needs)):
                    latest = end
        return latest

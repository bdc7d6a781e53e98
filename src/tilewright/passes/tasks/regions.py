"""Which bytes a call's tiles touch, and from that, which tasks of one launch must wait for which of another.

Regions follow only the outermost variable of a grid. The tiles that share one value of it are a slab.
"""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.levels import Block, Call, Launch
from tilewright.ir.statements import Assign, walk
from tilewright.ir.symbolic import Int, Var

# Beyond any address: the reach of an access whose strides only a run can tell.
ANYWHERE = 1 << 62


@dataclass(frozen=True)
class Region:
    """Slab `s` touches bytes from `start + s * step` up to `stop + s * step`, and `step` isn't negative.

    `memory` is a buffer, or None for the workspace, where different buffers may overlap. `end` is the
    end of the buffer, which a cut last slab doesn't pass.
    """

    memory: Buffer | None
    written: bool
    start: int
    stop: int
    step: int
    end: int

    def conflicts(self, other: "Region") -> bool:
        overlap = self.memory is other.memory and self.start < other.end and other.start < self.end
        return overlap and (self.written or other.written)


def _outermost(block: Block) -> Var:
    grid = () if sym.free(block.tiles) else block.grid
    return next((variable for variable in grid if variable.size != 1), Var("slab", 1))


def _slab_tiles(block: Block) -> int:
    return sym.static(block.tiles) // sym.static(_outermost(block).size)


def _region(access: Element, written: bool, outermost: Var) -> Region:
    buffer, size = access.buffer, access.dtype.itemsize
    if any(map(sym.free, buffer.layout)):
        return Region(buffer, written, -ANYWHERE, ANYWHERE, 0, ANYWHERE)
    start = stop = step = 0
    for entry, extent, stride in zip(access.index, buffer.shape, buffer.layout, strict=True):
        slope, stride = sym.coefficient(entry, outermost), sym.static(stride) * size
        if not isinstance(slope, int) or slope * stride < 0:
            slope = 0
        low, high = sym.bounds(entry - slope * outermost)
        # Whatever else is unknown, an index lies within its dimension.
        reach = slope * (sym.most(outermost.size) - 1)
        low, high = max(low, -max(reach, 0)), min(high, sym.most(extent) - 1 - min(reach, 0))
        start += min(int(low) * stride, int(high) * stride)
        stop += max(int(low) * stride, int(high) * stride)
        step += slope * stride
    end = sum(
        max(0, (sym.most(n) - 1) * sym.static(s)) for n, s in zip(buffer.shape, buffer.layout, strict=True)
    )
    last_stop = stop + step * (sym.most(outermost.size) - 1)
    return Region(buffer, written, start, stop + size, step, min(end * size, last_stop) + size)


def _hull(a: Region, b: Region) -> Region:
    start, end = min(a.start, b.start), max(a.end, b.end)
    if a.step == b.step:
        return replace(a, start=start, stop=max(a.stop, b.stop), end=end)
    return replace(a, start=start, stop=end, step=0, end=end)


def block_regions(block: Block) -> list[Region]:
    """What the block reads, and what it writes, of each parameter."""
    outermost = _outermost(block)
    found: dict[tuple[Buffer, bool], dict[Element, None]] = {}
    for statement in walk(block.body):
        for access in statement.accesses:
            if access.buffer.space != "local":
                written = isinstance(statement, Assign) and access is statement.target
                found.setdefault((access.buffer, written), {})[access] = None
    return [
        functools.reduce(_hull, (_region(access, written, outermost) for access in accesses))
        for (_, written), accesses in found.items()
    ]


def bytes_touched(block: Block, region: Region, tiles: range) -> tuple[int, int]:
    """From where up to where a run of the block's tiles reaches in one of its regions."""
    first, last = (tile // _slab_tiles(block) if region.step else 0 for tile in (tiles.start, tiles.stop - 1))
    return region.start + first * region.step, min(region.stop + last * region.step, region.end)


def placed(regions: list[Region], call: Call, workspace: Mapping[Buffer, int]) -> Iterator[Region]:
    """A block's regions in the memory that one call of it gives."""
    arguments = dict[Buffer | None, Buffer](zip(call.block.parameters, call.arguments, strict=True))
    for region in regions:
        buffer = arguments[region.memory]
        offset = workspace.get(buffer, 0)
        if buffer in workspace and region.end == ANYWHERE:
            region = replace(region, start=0, stop=buffer.nbytes, end=buffer.nbytes)
        start, stop, end = region.start + offset, region.stop + offset, region.end + offset
        yield Region(None if buffer in workspace else buffer, region.written, start, stop, region.step, end)


class _Walk(NamedTuple):
    """How a launch's tasks move through a region that starts at 0."""

    task: Var
    grain: int
    slab_tiles: int
    step: int
    length: int

    @staticmethod
    def of(launch: Launch, region: Region) -> "_Walk":
        slab_tiles = _slab_tiles(launch.call.block)
        return _Walk(
            launch.task, sym.static(launch.grain), slab_tiles, region.step, region.stop - region.start
        )


def tasks_touching(earlier: Launch, theirs: Region, later: Launch, ours: Region) -> tuple[Int, Int]:
    """A range of `earlier`'s tasks, never empty, that holds all those which overlap the task `later.task`."""
    counts = earlier.task.size, later.task.size
    if 0 in (theirs.step, ours.step) or 1 in counts or any(map(sym.free, counts)):
        return 0, earlier.task.size
    return _overlapping(_Walk.of(earlier, theirs), _Walk.of(later, ours), ours.start - theirs.start)


# Repeated layers ask the same questions.
@functools.lru_cache(maxsize=1024)
def _overlapping(theirs: _Walk, ours: _Walk, lead: int) -> tuple[Int, Int]:
    first_tile = ours.task * ours.grain
    first_byte = first_tile // ours.slab_tiles * ours.step + lead
    last_byte = (first_tile + ours.grain - 1) // ours.slab_tiles * ours.step + lead + ours.length - 1
    first_slab, last_slab = (first_byte - theirs.length) // theirs.step + 1, last_byte // theirs.step
    start = _clamped(first_slab * theirs.slab_tiles // theirs.grain, 0, theirs.task.size - 1)
    stop = sym.ceil_divide((last_slab + 1) * theirs.slab_tiles, theirs.grain)
    return start, _clamped(stop, start + 1, theirs.task.size)


def _clamped(value: Int, low: Int, high: Int) -> Int:
    return sym.minimum(sym.maximum(value, low), high)

"""What to ask of L2: the order of a block's tiles, and which tensors to fetch early or not to keep."""

from collections.abc import Iterable

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, Kernel
from tilewright.ir.statements import Let, Statement, read_by, walk, written_by
from tilewright.ir.symbolic import Var
from tilewright.npu.machines import Ascend
from tilewright.passes.stages import access

PANEL = "panel"
# Shares of L2: what may be swept again and again, a panel of anything larger, and what is fetched early.
SWEPT, PANEL_SHARE, PREFETCHED = 3 / 4, 1 / 4, 1 / 8


def in_panels(kernel: Kernel, machine: Ascend) -> Kernel:
    """Where each row of tiles reads a tensor that L2 can't keep, all rows finish a panel of it in turn."""
    if len(kernel.grid) != 2 or not isinstance(count := kernel.grid[1].size, int):
        return kernel
    row, column = kernel.grid
    swept = {load.buffer for load in _loads(kernel.body) if column in load.free and row not in load.free}
    nbytes = sum(buffer.typical_bytes for buffer in swept)
    enough = range(int(nbytes / (PANEL_SHARE * machine.shared.size)) + 1, count)
    panels = next((panels for panels in enough if count % panels == 0), None)
    if nbytes <= SWEPT * machine.shared.size or panels is None:
        return kernel
    panel, within = Var(PANEL, panels), Var(column.name, count // panels)
    place = Let(column, ex.index(panel * within.size + within))
    return kernel.replace(grid=(panel, row, within), body=(place, *kernel.body))


def panel_count(block: Block) -> int:
    return sym.static(block.grid[0].size) if block.grid and block.grid[0].name == PANEL else 1


def bypassed(
    body: Iterable[Statement], parameters: dict[Buffer, Buffer], machine: Ascend
) -> tuple[Buffer, ...]:
    """What is only written, and is so large that keeping it would push out what is still to be read."""
    only_written = written_by(body) - read_by(body)
    large = access.bypassing_bytes(machine)
    return tuple(
        own for own, given in parameters.items() if own in only_written and given.typical_bytes >= large
    )


def prefetched(block: Block, machine: Ascend) -> tuple[Buffer, ...]:
    """What several tiles read in full, and L2 has plenty of room for."""
    common = (load for load in _loads(block.body) if not load.free.issuperset(block.grid))
    whole = (load.buffer for load in common if not load.children and load.free.isdisjoint(block.scalars))
    return tuple(
        buffer for buffer in dict.fromkeys(whole) if buffer.nbytes <= PREFETCHED * machine.shared.size
    )


def _loads(body: Iterable[Statement]) -> list[ex.Element]:
    return [load for statement in walk(body) for load in statement.loads if load.buffer.space != "local"]

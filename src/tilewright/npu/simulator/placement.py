"""Where in a core's memory an instruction's windows lie, and whether they may."""

from collections.abc import Sequence
from typing import TypeAlias

from tilewright.npu.isa import BLOCK_BYTES, FRACTAL, Instruction, Tile, Window
from tilewright.npu.machines import Ascend
from tilewright.npu.simulator.faults import SimulationError
from tilewright.npu.simulator.local_memory import Footprint

# A shape, its strides in bytes, and the bytes from its first to its last.
Extent: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], int]


def check_placement(tile: Tile, machine: Ascend) -> None:
    if tile.address is None:
        raise SimulationError("illegal instruction", f"{tile.name} has no address")
    if tile.address < 0 or tile.address + tile.nbytes > machine.capacity[tile.memory]:
        raise SimulationError(
            "overflow",
            f"{tile.name} lies at bytes {tile.address} to {tile.address + tile.nbytes} "
            f"of {tile.memory}, which has {machine.capacity[tile.memory]}",
        )
    if tile.address % BLOCK_BYTES:
        raise SimulationError("misalignment", f"{tile.name} is not at a multiple of {BLOCK_BYTES} bytes")


def footprints(
    instruction: Instruction, extents: Sequence[Extent], offsets: Sequence[int]
) -> list[Footprint | None]:
    """For what it reads and then what it writes. A region has none."""
    places = (*instruction.reads, *instruction.writes)
    windows = {
        at: (place, _footprint(place, offsets[at], extents[at], aligned=instruction.pipe != "S"))
        for at, place in enumerate(places)
        if isinstance(place, Window)
    }
    for at, (target, where) in windows.items():
        in_place = instruction.opcode.in_place and at == len(instruction.reads)
        for earlier, (other, footprint) in windows.items():
            meet = other.tile.memory == target.tile.memory and footprint.overlaps(where)
            if (
                meet
                and max(earlier + 1, len(instruction.reads)) <= at
                and not (in_place and footprint == where)
            ):
                message = f"it writes {target.tile.name} over its own operand {other.tile.name}"
                raise SimulationError("overwritten tile", message)
    return [windows[at][1] if at in windows else None for at in range(len(places))]


def _footprint(window: Window, offset: int, extent: Extent, aligned: bool) -> Footprint:
    tile, itemsize, ((rows, columns), _, reach) = window.tile, window.dtype.itemsize, extent
    first, run, pitch = offset * itemsize, columns * itemsize, window.pitch * itemsize
    if first < 0 or first + reach > tile.nbytes or (rows > 1 and run > pitch):
        raise SimulationError(
            "overflow",
            f"{rows} rows of {run} bytes, {pitch} apart from byte {first}, "
            f"don't fit the {tile.nbytes} bytes of {tile.name}",
        )
    unaligned = first % BLOCK_BYTES or (rows > 1 and pitch % BLOCK_BYTES)
    if (unaligned and aligned) or (tile.memory != "UB" and offset // window.pitch % FRACTAL):
        raise SimulationError("misalignment", f"rows start at byte {first} of {tile.name}, {pitch} apart")
    start = (tile.address or 0) + first
    return Footprint(start, start + reach, rows, run, pitch if rows > 1 else run)

"""Passes tiles straight between a cube core and its vector cores, on a chip that has paths for that.

A scratch buffer that one side writes in one copy, and the other loads just as it was written, is replaced
by the tile that it was loaded into. Both sides must know that tile's address, so it lies at the top of its
memory, out of the buffer planner's way.
"""

from collections import defaultdict
from dataclasses import replace

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Statement, buffers_of, transform, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.isa import FRACTAL, Body, Instruction, Region, Tile, Window
from tilewright.npu.lowering.halving import half_size
from tilewright.npu.machines import Ascend

# Of each memory, no more than this share is set aside.
MOST_RESERVED = 0.4


def exchanged_directly(body: Body, half: Var, machine: Ascend) -> tuple[Body, Ascend]:
    """The body, and the machine as it is without the memory that was set aside."""
    room = dict(machine.capacity)
    replaced: dict[Statement, list[Statement]] = {}
    tiles: dict[Tile, Tile] = {}
    for writer, reader in _pairs(body) if machine.exchanges_directly else ():
        assert isinstance(reader.target, Window)
        tile = reader.target.tile
        address = room[tile.memory] - tile.nbytes
        if address < (1 - MOST_RESERVED) * machine.capacity[tile.memory]:
            continue
        if copies := _direct(writer, reader, half):
            room[tile.memory], tiles[tile] = address, tile.placed(address)
            replaced |= {writer: copies, reader: []}
    if not tiles:
        return body, machine

    def change(statement: Statement) -> list[Statement]:
        steps = replaced.get(statement, [statement])
        return [s.with_tiles(lambda t: tiles.get(t, t)) if isinstance(s, Instruction) else s for s in steps]

    return transform(body, change), replace(
        machine,
        memories=(replace(machine.nearest, size=room["UB"]), *machine.memories[1:]),
        cube_memories=tuple((memory, room[memory]) for memory, _ in machine.cube_memories),
    )


def _pairs(body: Body) -> list[tuple[Instruction, Instruction]]:
    """For each scratch buffer that only these two touch, the copy that writes it and its load."""
    users: dict[Buffer, list[Instruction]] = defaultdict(list)
    instructions = [statement for statement in walk(body) if isinstance(statement, Instruction)]
    for instruction in instructions:
        for place in instruction.operands:
            if isinstance(place, Region) and place.buffer.space == "local":
                users[place.buffer].append(instruction)
    by_scalars, paths = set(buffers_of(body)), (["L0C->GM", "GM->UB"], ["UB->GM", "GM->L1"])
    return [
        (copies[0], copies[1])
        for buffer, copies in users.items()
        if buffer not in by_scalars and [copy.path for copy in copies] in paths
    ]


def _direct(writer: Instruction, reader: Instruction, half: Var) -> list[Statement] | None:
    (source,), written, (read,), target = writer.sources, writer.target, reader.sources, reader.target
    assert isinstance(source, Window) and isinstance(target, Window)
    assert isinstance(written, Region) and isinstance(read, Region)
    drains = writer.pipe == "FIX"
    middle = _middle(*((written, read) if drains else (read, written)), half)
    if middle is None or target.offset != 0 or target.tile.transposed or source.dtype != target.dtype:
        return None
    if not drains:
        return [writer.replace(target=target.tile.window(*source.shape, half * middle))]

    def part(number: int) -> Statement:
        rows = sym.substitute(target.rows, {half: number})
        sums = source.tile.window(rows, source.columns, number * middle)
        return writer.replace(target=replace(target, rows=rows), sources=(sums,), half=number)

    return [part(number) for number in range(2 if middle else 1)]


def _middle(cube: Region, vector: Region, half: Var) -> int | None:
    """The row of the cube's tile at which the second vector core's part starts; 0 if the first has it all."""
    if len(vector.shape) != 2 or (cube.offset, cube.strides, cube.shape[1]) != (
        0,
        vector.strides,
        vector.shape[1],
    ):
        return None
    step: Int | None = sym.coefficient(vector.offset, half)
    if not (isinstance(step, int) and isinstance(pitch := cube.strides[0], int) and cube.strides[1] == 1):
        return None
    middle = step // pitch
    rows = half_size(cube.shape[0], middle, half) if middle else cube.shape[0]
    matches = vector.offset == half * middle * pitch and vector.shape[0] == rows
    return middle if matches and middle % FRACTAL == 0 else None

"""Keeps tiles in global memory when UB can't hold all that are live."""

import dataclasses
from collections.abc import Iterator

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Statement, transform
from tilewright.ir.symbolic import Int
from tilewright.npu import copies
from tilewright.npu.isa import Body, Instruction, Operand, Region, Tile, Window
from tilewright.npu.machines import Ascend
from tilewright.npu.scheduling.lifetimes import Lifetime, lifetimes


def victim(body: Body, candidates: set[Tile]) -> Tile | None:
    """Of the tiles that lie idle where UB is fullest, that which frees the most for each copy it costs."""
    lives = {tile: life for tile, life in lifetimes(body).items() if tile.memory == "UB"}
    idle: dict[int, list[Tile]] = {use.place: [] for life in lives.values() for use in life.uses}
    live_bytes = dict.fromkeys(idle, 0)
    for tile, life in lives.items():
        busy, may_go = {use.place for use in life.uses}, tile in candidates and _has_one_type(tile, life)
        for place in idle.keys() & range(life.first, life.last + 1):
            live_bytes[place] += tile.nbytes
            idle[place] += [tile] * (may_go and place not in busy)

    def gain(tile: Tile) -> float:
        return tile.nbytes * (lives[tile].last - lives[tile].first) / len(lives[tile].uses)

    crowded = [place for place, tiles in idle.items() if tiles]
    return max(idle[max(crowded, key=live_bytes.__getitem__)], key=gain) if crowded else None


def _has_one_type(tile: Tile, life: Lifetime) -> bool:
    """Copies can carry any type of the tile's width, but the scalar pipe needs its own."""
    return all(
        window.dtype == tile.dtype
        or (window.dtype.itemsize == tile.dtype.itemsize and use.instruction.pipe != "S")
        for use in life.uses
        for window in _windows(tile, use.instruction.operands)
    )


def _windows(tile: Tile, operands: tuple[Operand, ...]) -> list[Window]:
    return list(dict.fromkeys(o for o in operands if isinstance(o, Window) and o.tile is tile))


def spilled(body: Body, tile: Tile, home: Buffer, offset: Int, machine: Ascend) -> Body:
    """The tile lives in `home`. Each instruction loads the part that it reads, and stores what it writes."""

    def region(window: Window) -> Region:
        return Region(home, offset + window.offset, window.shape, (window.pitch, 1))

    def in_home(operand: Operand) -> Operand:
        is_cell = isinstance(operand, Window) and operand.tile is tile
        return Region(home, region(operand).offset) if isinstance(operand, Window) and is_cell else operand

    def change(statement: Statement) -> Iterator[Statement]:
        if not isinstance(statement, Instruction) or tile not in statement.tiles:
            yield statement
        elif statement.pipe == "S":
            yield statement.with_operands(in_home)
        else:
            visitor = dataclasses.replace(tile, name=f"{tile.name}_spilled", serial=sym.next_serial_number())
            moved = statement.with_tiles(lambda other: visitor if other is tile else other)
            for window in _windows(visitor, moved.sources):
                yield from copies.strided(
                    "load", window.as_type(tile.dtype), region(window), machine, moved.location
                )
            yield moved
            for window in _windows(visitor, (moved.target,)):
                yield from copies.strided(
                    "store", window.as_type(tile.dtype), region(window), machine, moved.location
                )

    return transform(body, change)

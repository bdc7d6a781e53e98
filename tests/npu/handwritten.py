"""Routines written by hand, for tests of the simulator and of the assembly."""

from tilewright.errors import Location
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import transform
from tilewright.ir.symbolic import Var
from tilewright.npu import isa
from tilewright.npu.machines import ascend_910b, ascend_950

CHIPS = [ascend_910b(), ascend_950()]
LINE = Location(__file__, 1)


def chip_name(machine):
    return machine.name


def parameter(name, array):
    return Buffer(name, "parameter", array.dtype, array.shape)


def whole(buffer):
    return isa.Region(buffer, 0, buffer.shape, buffer.layout)


def routine(parameters, name="handwritten", scalars=(), **parts):
    return isa.Routine(name, tuple(parameters), scalars, Var("first"), Var("stop"), **parts)


def flag(source, target, number=0):
    return isa.SetFlag(source, target, number), isa.WaitFlag(source, target, number)


def placed(body):
    """Each tile at an address of its own."""
    tiles, used = {}, dict.fromkeys(CHIPS[0].capacity, 0)

    def place(tile):
        if tile.address is not None:
            return tile
        if tile not in tiles:
            tiles[tile] = tile.placed(used[tile.memory])
            used[tile.memory] += tile.nbytes
        return tiles[tile]

    return transform(body, lambda s: [s.with_tiles(place) if isinstance(s, isa.Instruction) else s])


def one_at_a_time(body):
    """Placed, and with a barrier on all pipes after every instruction."""
    return transform(placed(body), lambda s: [s, isa.Barrier()] if isinstance(s, isa.Instruction) else [s])

"""BatchToSpace on the Ascend 950, simulated: the compiler's schedule against that of the vendor's kernel.

The vendor's is written here from its description, as instructions for the same simulator.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

import tilewright as tw
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import If, Loop
from tilewright.ir.symbolic import Var
from tilewright.npu import isa, simulator
from tilewright.npu.machines import KIB, ascend_950

CHIP = ascend_950()
BLOCK = 2
VENDOR_TILE_BYTES, VENDOR_BUSY_SHARE = 64 * KIB, 0.8
# Input and result fit in L2 together, and each core has about 14 of the vendor's tiles.
SHAPE = (256, 28, 28, 128)
CROPS = [((0, 0), (0, 0)), ((1, 0), (1, 1))]


class Schedule(NamedTuple):
    """A program of one launch."""

    tasks: object
    routines: dict

    def run(self, x):
        (result,), _ = simulator.run(self.tasks, self.routines, CHIP, [x], {})
        return result.reshape(self.tasks.signature.results[0].shape)

    def profile(self, x, runs=1):
        tasks = dataclasses.replace(self.tasks, body=self.tasks.body * runs)
        return simulator.profile(tasks, self.routines, CHIP, [x], {})

    def seconds_from_l2(self, x):
        """What a second run adds to the first. It finds its input in L2, so DRAM isn't the limit."""
        return self.profile(x, 2).seconds - self.profile(x).seconds


def compiled(x, crops) -> Schedule:
    program = tw.jit(lambda x: tw.batch_to_space(x, BLOCK, crops), target=CHIP).compile(x)
    return Schedule(program._compiled.tasks, program._compiled.routines)


def vendor_rows(shape, itemsize) -> int:
    """The most rows of an output image that fit a tile, and still keep enough cores busy."""
    images, height, width, channels = shape
    fitting = VENDOR_TILE_BYTES // (width * channels * itemsize)
    assert 0 < fitting < height, "for this shape the vendor would tile another axis than H"
    busy = (n for n in range(1, fitting + 1) if images * -(-height // n) >= VENDOR_BUSY_SHARE * CHIP.cores)
    return max(busy, default=1)


def _row_loads(tile, row, x, images, image, height, left, width):
    """One output row, as a ragged head, a looped middle and a ragged tail."""
    channels, (batch, line, pixel, _) = x.shape[-1], x.layout
    start = (height % BLOCK * BLOCK * images + image) * batch + height // BLOCK * line
    head = min(-left % BLOCK, width)
    middle, tail = divmod(width - head, BLOCK)
    for at, groups, phases in (0, 1, head), (head, middle, BLOCK), (width - tail, 1, tail):
        if groups and phases:
            offset = start + (left + at) % BLOCK * images * batch + (left + at) // BLOCK * pixel
            region = isa.Region(x, offset, (groups, phases, channels), (pixel, images * batch, 1))
            yield isa.instruction(
                CHIP, "load", tile.window(groups * phases, channels, row * width + at), region
            )


def _handshake(source, target):
    return isa.SetFlag(source, target, 0), isa.WaitFlag(source, target, 0)


def vendor(ours: Schedule, crops) -> Schedule:
    """Each core takes a consecutive run of tiles. It has two buffers, but waits after every store."""
    (wave,), (launch,), ((top, _), (left, _)) = ours.tasks.body, ours.tasks.launches, crops
    x, out = sorted(launch.call.block.parameters, key=lambda buffer: -buffer.shape[0])
    images, height, width, channels = out.shape
    rows = vendor_rows(out.shape, x.dtype.itemsize)
    per_image, first, stop = -(-height // rows), Var("first"), Var("stop")
    pair, body = Var("pair", sym.ceil_divide(stop - first, 2)), []
    for phase in range(2):
        number = first + 2 * pair + phase
        image, start = number // per_image, number % per_image * rows
        tile = isa.Tile.holding("tile", "UB", x.dtype, rows * width, channels).placed(
            phase * VENDOR_TILE_BYTES
        )
        row = Var("row", sym.minimum(rows, height - start))
        loads = Loop(
            row, 0, row.size, tuple(_row_loads(tile, row, x, images, image, top + start + row, left, width))
        )
        stored = tile.window(row.size * width, channels)
        place = isa.Region(out, out.address((image, start, 0, 0)), stored.shape, (channels, 1))
        store = isa.instruction(CHIP, "store", place, stored)
        steps = loads, *_handshake("MTE2", "MTE3"), store, *_handshake("MTE3", "MTE2")
        body.append(If(ex.non_negative(stop - 1 - number), steps))
    block = dataclasses.replace(launch.call.block, grid=(Var("tile", images * per_image),))
    grain = -(-block.tiles // CHIP.cores)
    task = Var("task", -(-block.tiles // grain))
    launch = launch.replace(call=launch.call.replace(block=block), grain=grain, task=task)
    routine = isa.Routine(
        "vendor", block.parameters, (), first, stop, vector=(Loop(pair, 0, pair.size, tuple(body)),)
    )
    return Schedule(dataclasses.replace(ours.tasks, body=(wave.replace(body=(launch,)),)), {block: routine})


def simulated_seconds() -> dict[str, list[float]]:
    """The compiler's and the vendor's, for each case."""
    x, seconds = np.empty(SHAPE, np.float16), {}
    for crops in CROPS:
        both = (ours := compiled(x, crops)), vendor(ours, crops)
        seconds[f"Crops {crops}, from L2"] = [schedule.seconds_from_l2(x) for schedule in both]
        seconds[f"Crops {crops}, from DRAM"] = [schedule.profile(x).seconds for schedule in both]
    return seconds

"""The steps from a kernel to a block, in order."""

from tilewright.cuda.lowering.accumulation import accumulate_in_place
from tilewright.cuda.lowering.interiors import split_interiors
from tilewright.cuda.lowering.pieces import split_pieces
from tilewright.cuda.lowering.promotion import promote
from tilewright.cuda.lowering.scatters import shared_out
from tilewright.cuda.sizes import LARGEST_TILE, padded_points
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, Kernel
from tilewright.ir.statements import Allocate, Assign, Statement, buffers_of, transform
from tilewright.machine import Machine
from tilewright.passes.tasks.blocks import assembled


def to_block(kernel: Kernel, parameters: dict[Buffer, Buffer], machine: Machine) -> Block:
    kernel = shared_out(kernel)
    for buffer in buffers_of(kernel.body):
        if buffer.space == "local" and padded_points(buffer.shape) <= LARGEST_TILE:
            buffer.shape, buffer.strides = tuple(max(0, sym.most(size)) for size in buffer.shape), None
    body = transform(kernel.body, _plain)
    body = split_interiors(accumulate_in_place(promote(split_pieces(body), not kernel.grid)))
    return assembled(kernel, body, parameters, machine)


def _plain(statement: Statement) -> list[Statement]:
    """Without axes that have just one point, and without allocations that a small tile doesn't need."""
    if isinstance(statement, Allocate) and padded_points(statement.buffer.shape) <= LARGEST_TILE:
        return []
    if not isinstance(statement, Assign):
        return [statement]
    single = [variable for variable in statement.axes if variable.size == 1]
    return [statement.reindexed(dict.fromkeys(single, 0), dict.fromkeys(single, ()))]

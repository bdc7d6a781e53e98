"""How much memory to set aside for buffers whose sizes only a run can tell."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

from tilewright.cuda.codegen.entries import Scratch
from tilewright.cuda.codegen.placement import Placement
from tilewright.cuda.sizes import ceiling, reserved
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Call
from tilewright.ir.statements import Allocate, Statement, buffers_of, walk
from tilewright.ir.symbolic import Int, Var

# Each program's scratch starts at a multiple of this many elements, so that it can be read in wide loads.
SCRATCH_QUANTUM = 16


def _requests(body: Iterable[Statement]) -> dict[Buffer, list[Int]]:
    sizes: dict[Buffer, list[Int]] = defaultdict(list)
    for statement in walk(body):
        if isinstance(statement, Allocate):
            sizes[statement.buffer].append(statement.size)
    return sizes


def reservations(body: Iterable[Statement], is_known: Callable[[Var], bool]) -> dict[Buffer, Int | None]:
    """The bytes that serve all of a buffer's allocations. With None, each must wait for its size."""
    result: dict[Buffer, Int | None] = {}
    for buffer, sizes in _requests(body).items():
        limits = [reserved(size * buffer.dtype.itemsize, is_known) for size in sizes]
        known = [limit for limit in limits if limit is not None]
        result[buffer] = functools.reduce(sym.maximum, known) if len(known) == len(limits) else None
    return result


def scratch(call: Call, placement: Placement, is_known: Callable[[Var], bool]) -> list[Scratch]:
    """Memory for the locals that aren't in registers. A size is exact where a limit would be too large."""
    block, result = call.block, []
    requests, scalars = _requests(block.body), dict(zip(block.scalars, call.scalars, strict=True))
    outside = frozenset().union(*map(sym.free, call.scalars))
    for buffer in buffers_of(block.body):
        if buffer.space == "local" and buffer not in placement.registers:
            sizes = (sym.substitute(size, scalars) for size in requests.get(buffer, [buffer.span]))
            most = functools.reduce(
                sym.maximum, [1, *(ceiling(size, outside.__contains__) for size in sizes)]
            )
            size = (
                most if reserved(most * buffer.dtype.itemsize, is_known) is None else ceiling(most, is_known)
            )
            size = sym.ceil_divide(size, SCRATCH_QUANTUM) * SCRATCH_QUANTUM
            result.append(Scratch(buffer, size, ceiling(call.tiles, is_known)))
    return result

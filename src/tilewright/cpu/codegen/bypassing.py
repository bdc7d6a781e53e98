"""Decides whether a nest's row is stored past the caches."""

import dataclasses
from collections.abc import Iterator, Sequence

from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.codegen.stepping import Step
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL, I64
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int
from tilewright.passes.stages import access

# In bytes. A line that is stored partly past the caches and partly in them costs as much as such a row gains.
SHORTEST_UNEVEN_ROW = 16384


def versions(
    stages: Sequence[Assign], step: Step, row: Scope, streamed: tuple[Buffer, ...]
) -> Iterator[Scope]:
    """Streaming stores need a large target whose rows start a cache line, which only a run may tell."""
    machine, code, vector = row.context.machine, row.code, step.vector
    line, combines = machine.alignment, any(stage.kind in ("reduce", "scan") for stage in stages)
    targets = [stage.target for stage in stages if stage.target.buffer in streamed]
    excess: list[Int] = []
    guessed: list[Buffer] = []
    for target in targets:
        size, start = target.dtype.itemsize, target.address - vector
        span = target.buffer.span
        if not sym.free(span) <= row.known.keys():
            span, guessed = sym.typical(span), [target.buffer]
        if vector in sym.free(start) or target.children or step.lanes * size < 8 or combines:
            excess.append(-1)
        else:
            length = vector.size * size
            excess += [span * size - access.bypassing_bytes(machine), length - line]
            excess += [sym.maximum(-(length % line), length - SHORTEST_UNEVEN_ROW)]
            excess += [] if sym.known_divisor(start) * size % line == 0 else [-(start * size % line)]
    streaming = dataclasses.replace(row, streamed=streamed)
    # Two streams at once can be ten times slower, as they push each other out of the write buffers.
    condition: ex.Expr = ex.constant(len(targets) == 1, BOOL)
    for margin in excess:
        condition = ex.apply("bitwise_and", condition, ex.non_negative(margin))
    if isinstance(condition, ex.Constant) and not (condition.value and guessed):
        yield streaming if condition.value else row
        return
    streams = row.value(condition)
    for buffer in guessed:  # It may be small after all, and then it starts anywhere.
        streams &= (row.context.pointer(buffer).to(I64) & (line - 1)).eq(0)
    with code.either(streams) as (large, small):
        with large:
            yield streaming.binding({})
        with small:
            yield row.binding({})

"""The steps from a kernel to a block, in order."""

import dataclasses
from collections.abc import Iterable

from tilewright.cpu.lowering.borders import split_borders
from tilewright.cpu.lowering.columns import by_rows
from tilewright.cpu.lowering.contractions import lower_contractions
from tilewright.cpu.lowering.forms import nests_for_any_length
from tilewright.cpu.lowering.interiors import split_interior
from tilewright.cpu.lowering.prefetching import prefetch_ahead
from tilewright.cpu.lowering.rows import side_by_side
from tilewright.cpu.lowering.scatters import with_positions_first
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, Kernel
from tilewright.ir.statements import (
    Statement,
    assignments,
    buffers_of,
    read_by,
    transform,
    written_by,
)
from tilewright.machine import Machine
from tilewright.passes.stages import access
from tilewright.passes.tasks.blocks import assembled


def to_block(kernel: Kernel, parameters: dict[Buffer, Buffer], machine: Machine) -> Block:
    _lay_out_locals(kernel.body, kernel.lanes)
    body = transform(kernel.body, with_positions_first)
    body = nests_for_any_length(lower_contractions(body, kernel.lanes, machine), machine)
    body = transform(body, lambda nest: by_rows(nest, machine))
    only_written = written_by(body) - read_by(body)
    streamed = tuple(
        own for own, b in parameters.items() if own in only_written and _may_be_large(b, machine)
    )
    body = prefetch_ahead(body, kernel.grid[-1] if kernel.grid else None, streamed, machine)
    body = transform(body, side_by_side)
    body = transform(body, lambda nest: split_borders(nest, streamed, machine))
    block = assembled(kernel, transform(body, split_interior), parameters, machine)
    return dataclasses.replace(block, streamed=streamed)


def _may_be_large(buffer: Buffer, machine: Machine) -> bool:
    return buffer.space != "argument" and buffer.nbytes >= access.bypassing_bytes(machine)


def _lay_out_locals(body: Iterable[Statement], lanes: frozenset[sym.Var]) -> None:
    """A contraction's result has its lanes innermost, and every other local follows what it is made from."""
    for stage in sorted(assignments(body), key=lambda stage: (stage.kind != "contract", not stage.loads)):
        contracts = stage.kind == "contract"
        access.lay_out(
            stage, sorted(stage.axes, key=lanes.__contains__) if contracts else access.channels_first(stage)
        )
    for buffer in buffers_of(body):
        buffer.strides = buffer.layout

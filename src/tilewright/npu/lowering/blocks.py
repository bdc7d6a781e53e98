"""The steps from a kernel to a block: afterwards it has only maps, reductions and the cube's contractions."""

from collections.abc import Iterable
from dataclasses import replace

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.levels import Block, Kernel
from tilewright.ir.statements import (
    Assign,
    Check,
    If,
    Let,
    Statement,
    assignments,
    buffers_of,
    moved,
    transform,
    walk,
)
from tilewright.npu.lowering import caching
from tilewright.npu.lowering.arithmetic.composition import needs_vector_unit
from tilewright.npu.lowering.contractions import for_the_cube
from tilewright.npu.lowering.sequences import as_maps_and_reductions
from tilewright.npu.lowering.skewing import skewed
from tilewright.npu.machines import Ascend
from tilewright.passes.stages import access
from tilewright.passes.tasks.blocks import assembled


def is_scalar_task(body: Iterable[Statement], grid: tuple[sym.Var, ...]) -> bool:
    """Whether there is nothing for a core to do, so that the control processor runs it."""
    return not grid and not any(stage.variables for stage in assignments(body))


def to_block(kernel: Kernel, parameters: dict[Buffer, Buffer], machine: Ascend) -> Block:
    kernel = caching.in_panels(kernel, machine)
    body = _laid_out(kernel.body, kernel)
    if not is_scalar_task(body, kernel.grid):
        body = _laid_out(transform(transform(body, _lowered), skewed), kernel)
    streamed = caching.bypassed(body, parameters, machine)
    return replace(assembled(kernel, body, parameters, machine), streamed=streamed)


def _lowered(statement: Statement) -> list[Statement]:
    if isinstance(statement, Assign):
        return for_the_cube(statement) if statement.kind == "contract" else as_maps_and_reductions(statement)
    if not isinstance(statement, Let | Check | If):
        return [statement]
    # What steers must be within reach of a cube core, which has only its scalar pipe.
    (value,) = statement.values
    if not needs_vector_unit(value):
        return [statement]
    held = Element(Buffer("steering", "local", value.dtype, (), ()), ())
    field = {Let: "value", Check: "valid", If: "condition"}[type(statement)]
    return [Assign(held, value, ()), statement.replace(**{field: held})]


def _laid_out(body: tuple[Statement, ...], kernel: Kernel) -> tuple[Statement, ...]:
    """Gives each local a layout, and a size that is known before the task starts."""
    inner = {variable for statement in walk([kernel.replace(body=body)]) for variable in statement.binds}

    def settled(size: sym.Int) -> sym.Int:
        return access.padded(size) if inner.isdisjoint(sym.free(size)) else max(1, sym.most(size))

    def resized(buffer: Buffer) -> Buffer:
        shape = tuple(map(settled, buffer.shape))
        if shape == buffer.shape:
            return buffer
        # A stride that is likely to be 1 still lies outside one that is sure to be.
        steps = [0 if stride == 1 else max(1, sym.typical(stride)) for stride in buffer.layout]
        order = sorted(range(len(shape)), key=lambda dimension: -steps[dimension])
        return Buffer(
            buffer.name, "local", buffer.dtype, shape, buffer.strides and sym.dense_strides(shape, order)
        )

    body = moved(body, {buffer: resized(buffer) for buffer in buffers_of(body) if buffer.space == "local"})
    for stage in sorted(assignments(body), key=lambda stage: (stage.kind != "contract", not stage.loads)):
        access.lay_out(stage, stage.axes if stage.kind == "contract" else access.memory_order(stage))
    for buffer in buffers_of(body):
        buffer.strides = buffer.layout
    return body

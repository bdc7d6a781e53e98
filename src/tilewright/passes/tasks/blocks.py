"""Makes each kernel a position-independent block, and shares equal ones."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TypeAlias

from tilewright.ir.buffers import Buffer
from tilewright.ir.fingerprint import Form, fingerprint, form_of
from tilewright.ir.levels import Block, BlockProgram, Call, Kernel, TileProgram
from tilewright.ir.statements import Statement, buffers_of, free_variables, moved, transform
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages.allocation import is_unbounded, with_local_allocations
from tilewright.passes.tasks import memory

# A back end's part. Its block must take the parameters in the order given; each maps to its argument.
Lowering: TypeAlias = Callable[[Kernel, dict[Buffer, Buffer]], Block]


def to_blocks(program: TileProgram, machine: Machine, lower: Lowering) -> BlockProgram:
    blocks: dict[str, Block] = {}
    lowered: dict[tuple[str, tuple[Var, ...]], tuple[Call, Form]] = {}

    def call(kernel: Statement) -> list[Statement]:
        if not isinstance(kernel, Kernel):
            return [kernel]
        form = form_of(kernel)
        if (form.text, form.free) not in lowered:
            lowered[form.text, form.free] = first_call(kernel), form
        first, its_form = lowered[form.text, form.free]
        in_place_of = dict(zip(its_form.buffers, form.buffers, strict=True))
        arguments = tuple(in_place_of[buffer] for buffer in first.arguments)
        return [first.replace(arguments=arguments, kernel=kernel)]

    def first_call(kernel: Kernel) -> Call:
        own = {
            b: dataclasses.replace(
                b, space="local" if b.space == "local" else "parameter", data=None, like=None
            )
            for b in buffers_of(kernel.body)
        }
        parameters = {parameter: b for b, parameter in own.items() if b.space != "local"}
        block = lower(kernel.replace(body=moved(kernel.body, own)), parameters)
        name = f"block_{fingerprint(block, machine)[:24]}"
        shared = blocks.setdefault(name, dataclasses.replace(block, name=name))
        return Call(shared, tuple(parameters.values()), kernel.cycles, block.scalars)

    return BlockProgram(program.signature, transform(program.body, call))


def assembled(
    kernel: Kernel, body: Iterable[Statement], parameters: Iterable[Buffer], machine: Machine
) -> Block:
    """The block that runs a kernel's lowered body, with memory for its locals."""
    body = with_local_allocations(body)
    offsets = memory.plan([life for life in _lives(body) if not is_unbounded(life[0])], machine.alignment)
    scalars = tuple(free_variables([kernel.replace(body=body)]))
    return Block("", tuple(parameters), kernel.grid, body, offsets, scalars=scalars)


def _lives(body: Iterable[Statement]) -> list[tuple[Buffer, int, int]]:
    """The first and last top-level statement to touch each local. A loop or a nest counts as one."""
    steps: dict[Buffer, list[int]] = {}
    for step, statement in enumerate(body):
        for buffer in buffers_of([statement]):
            steps.setdefault(buffer, []).append(step)
    return [(buffer, used[0], used[-1]) for buffer, used in steps.items() if buffer.space == "local"]

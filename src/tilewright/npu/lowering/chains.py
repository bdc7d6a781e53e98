"""Marks the vector instructions that take an operand in registers, on a chip that can fuse them."""

import itertools
from collections.abc import Iterator

from tilewright.ir.statements import Compound, Statement
from tilewright.npu.isa import Body, Instruction, Window


def with_chains(body: Body) -> Body:
    """In a scheduled body. Anything between two instructions, such as a flag, breaks their chain."""
    return tuple(_marked(body))


def _marked(body: Body) -> Iterator[Statement]:
    for previous, statement in itertools.pairwise((None, *body)):
        if isinstance(statement, Compound):
            yield statement.replace(body=with_chains(statement.body))
        elif isinstance(previous, Instruction) and isinstance(statement, Instruction):
            yield statement.replace(chained=True) if _continues(previous, statement) else statement
        elif statement is not None:
            yield statement


def _continues(first: Instruction, second: Instruction) -> bool:
    """Whether one loop over registers can do both."""
    if not (first.opcode.elementwise and second.opcode.elementwise and first.target in second.sources):
        return False
    assert isinstance(first.target, Window) and isinstance(second.target, Window)
    return first.target.shape == second.target.shape and first.target.dtype == second.target.dtype

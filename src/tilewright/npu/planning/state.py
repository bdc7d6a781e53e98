"""Gives a value to the state that a loop or a branch starts without, such as a result not yet returned.

It may be copied before any path has set it, and the simulator would report that read.
"""

import itertools
from collections.abc import Iterator, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Allocate, Assign, Compound, Statement, read_by
from tilewright.passes.allocation import is_unbounded
from tilewright.passes.stages import without_empty_axes


def with_defined_state(program: Sequence[Statement]) -> tuple[Statement, ...]:
    waiting = read_by(program)

    def defined(body: Sequence[Statement]) -> Iterator[Statement]:
        for statement, following in itertools.zip_longest(body, body[1:]):
            if isinstance(statement, Compound):
                statement = statement.replace(body=tuple(defined(statement.body)))
            yield statement
            if isinstance(statement, Allocate) and statement.buffer in waiting:
                waiting.remove(statement.buffer)
                yield from _zeros(statement, following)

    return tuple(defined(program))


def _zeros(allocate: Allocate, following: Statement | None) -> list[Assign]:
    buffer = allocate.buffer
    shape = (allocate.size,) if len(buffer.shape) == 1 and is_unbounded(buffer) else buffer.shape
    is_set = isinstance(following, Assign) and following.target.buffer is buffer
    if is_set and allocate.size == sym.product(shape):
        return []
    index = sym.axes_for(shape)
    return without_empty_axes(
        Assign(ex.Element(buffer, index), ex.constant(0, buffer.dtype), sym.variables(index))
    )

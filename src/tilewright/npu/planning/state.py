"""Gives a value to the state that a loop or a branch starts without, such as a result not yet returned.

It may be copied before any path has set it, and the simulator would report that read.
"""

import itertools
from collections.abc import Iterator, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Allocate, Assign, Compound, Statement, read_by
from tilewright.passes.stages import without_empty_axes


def with_defined_state(program: Sequence[Statement]) -> tuple[Statement, ...]:
    read = read_by(program)

    def defined(body: Sequence[Statement]) -> Iterator[Statement]:
        for statement, following in itertools.zip_longest(body, body[1:]):
            if isinstance(statement, Compound):
                statement = statement.replace(body=tuple(defined(statement.body)))
            yield statement
            if isinstance(statement, Allocate) and (buffer := statement.buffer) in read:
                if not (isinstance(following, Assign) and following.target.buffer is buffer):
                    index = sym.axes_for(buffer.shape if len(buffer.shape) != 1 else [statement.size])
                    zeros = Assign(
                        ex.Element(buffer, index), ex.constant(0, buffer.dtype), sym.variables(index)
                    )
                    yield from without_empty_axes(zeros)

    return tuple(defined(program))

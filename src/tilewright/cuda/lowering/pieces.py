"""Cuts a local that is written or read in pieces, as by a concatenation, into one local for each piece.

Registers can't be sliced, so it would otherwise have to go through memory.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from tilewright.cuda.lowering.windows import walkers, window_of
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Statement, buffers_of, transform, walk
from tilewright.ir.symbolic import Int, Var

MOST_PIECES, MOST_ROUNDS = 4, 3


def split_pieces(body: Sequence[Statement]) -> tuple[Statement, ...]:
    """Cutting a statement cuts the other locals that it touches, so it takes a few rounds."""
    for _ in range(MOST_ROUNDS):
        before = body
        for buffer in buffers_of(body):
            if buffer.space == "local" and all(isinstance(size, int) for size in buffer.shape):
                cuts = ((d, _boundaries(buffer, d, body)) for d in range(len(buffer.shape)))
                if cut := next(((d, ends) for d, ends in cuts if 2 < len(ends) <= MOST_PIECES + 1), None):
                    body = _cut(buffer, *cut, body)
        if body is before:
            break
    return tuple(body)


def _boundaries(buffer: Buffer, dimension: int, body: Sequence[Statement]) -> list[int]:
    """Where accesses start and stop along the dimension. It is empty if any of them can't be cut."""
    ends: set[int] = set()
    for statement in walk(body):
        own = [element for element in statement.accesses if element.buffer is buffer]
        for element in own:
            if (window := window_of(element, statement)) is None:
                return []
            start, size = window.starts[dimension], window.sizes[dimension]
            can_cut = isinstance(statement, Assign) and statement.kind in ("map", "reduce")
            if not (isinstance(start, int) and isinstance(size, int) and (can_cut or size == 1)):
                return []
            if size > 1 and len({other.index[dimension] for other in own}) > 1:
                return []
            ends |= {start, start + size}
    return sorted(ends)


def _cut(buffer: Buffer, dimension: int, ends: list[int], body: Sequence[Statement]) -> tuple[Statement, ...]:
    def shape(length: int) -> tuple[Int, ...]:
        return *buffer.shape[:dimension], length, *buffer.shape[dimension + 1 :]

    pieces = {a: dataclasses.replace(buffer, shape=shape(b - a)) for a, b in itertools.pairwise(ends)}

    def onto_pieces(statement: Statement) -> Statement:
        def move(element: Element) -> Element:
            if element.buffer is not buffer or (window := window_of(element, statement)) is None:
                return element
            index, start = list(element.index), window.starts[dimension]
            assert isinstance(start, int)
            index[dimension] -= start
            return Element(pieces[start], tuple(index))

        return statement.relocated(move)

    def parts(statement: Statement) -> Iterator[Statement]:
        element = next((element for element in statement.accesses if element.buffer is buffer), None)
        variable = (walkers(element, statement) or [])[dimension] if element else None
        if element is None or variable is None:
            yield statement
            return
        assert isinstance(statement, Assign)
        offset, size = sym.static(element.index[dimension] - variable), sym.static(variable.size)
        own = [end - offset for end in ends if 0 <= end - offset <= size]
        for start, stop in itertools.pairwise(own):
            part = Var(variable.name, stop - start)
            stage = statement.reindexed({variable: start + part}, {variable: (part,)})
            yield stage.replace(resume=1) if variable in statement.over and start != 0 else stage

    return transform(body, lambda statement: map(onto_pieces, parts(statement)))

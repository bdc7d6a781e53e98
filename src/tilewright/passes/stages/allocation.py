"""Decides which buffers get their memory at run time, and where. All others are planned ahead."""

from collections import Counter
from collections.abc import Callable, Iterable

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Kernel, TileProgram
from tilewright.ir.statements import (
    Allocate,
    Check,
    Compound,
    If,
    Let,
    Loop,
    Statement,
    buffers_of,
    transform,
    walk,
)

# A size that isn't known, but can't be more than this, just gets this much.
LARGEST_PLANNED_BYTES = 8 << 20


def is_unbounded(buffer: Buffer) -> bool:
    return not all(isinstance(size, int) for size in buffer.shape) and buffer.nbytes > LARGEST_PLANNED_BYTES


def touches(statements: Iterable[Statement]) -> Counter[Buffer]:
    """How many statements touch each buffer."""
    alone = (s.replace(body=()) if isinstance(s, Compound) else s for s in walk(statements))
    return Counter(buffer for statement in alone for buffer in buffers_of([statement]))


def private_to(statements: Iterable[Statement], everywhere: Counter[Buffer]) -> set[Buffer]:
    """The intermediates that nothing else touches, given the `touches` of the whole program."""
    return {
        b for b, count in touches(statements).items() if b.space == "workspace" and count == everywhere[b]
    }


def with_allocations(program: TileProgram) -> TileProgram:
    """The program, with an Allocate for just the intermediates and results that can't be planned ahead."""
    reported = program.signature.reported

    def needs_memory(buffer: Buffer) -> bool:
        if buffer.space == "result":
            return any(not sym.free(size).isdisjoint(reported) for size in buffer.shape)
        return is_unbounded(buffer)

    body = allocate(program.body, lambda buffer: buffer.space in ("workspace", "result"), needs_memory)
    return TileProgram(program.signature, body)


def with_local_allocations(body: Iterable[Statement]) -> tuple[Statement, ...]:
    """A kernel's body, with an Allocate for just the locals that can't be planned ahead."""
    return allocate(body, lambda buffer: buffer.space == "local", is_unbounded)


def runnable(program: TileProgram) -> TileProgram:
    """For the evaluator, with all the Allocates that later passes would add."""

    def change(s: Statement) -> list[Statement]:
        return [s.replace(body=with_local_allocations(s.body)) if isinstance(s, Kernel) else s]

    return TileProgram(program.signature, transform(with_allocations(program).body, change))


def allocate(
    body: Iterable[Statement], space_is_ours: Callable[[Buffer], bool], needs: Callable[[Buffer], bool]
) -> tuple[Statement, ...]:
    """Gives an Allocate to each buffer of ours that `needs` one, and takes them from those that don't."""

    def change(statement: Statement) -> list[Statement]:
        if not isinstance(statement, Allocate) or not space_is_ours(buffer := statement.buffer):
            return [statement]
        if not needs(buffer):
            return []
        # Strides may be rounded up, so a whole buffer spans more than its elements.
        return [
            statement.replace(size=buffer.span) if statement.size == sym.product(buffer.shape) else statement
        ]

    body = transform(body, change)
    explicit = {statement.buffer for statement in walk(body) if isinstance(statement, Allocate)}
    missing = {
        b: count for b, count in touches(body).items() if space_is_ours(b) and needs(b) and b not in explicit
    }
    return _inserted(body, missing) if missing else body


def _inserted(body: tuple[Statement, ...], missing: dict[Buffer, int]) -> tuple[Statement, ...]:
    """Each goes in the innermost body that holds all its uses, as early as its size is known."""
    result: list[Statement] = []
    earliest = 0
    for statement in body:
        for buffer, count in touches([statement]).items():
            if buffer in missing and not (isinstance(statement, Loop | If) and count == missing[buffer]):
                result.insert(earliest, Allocate(buffer, buffer.span))
                del missing[buffer]
        result.append(
            statement.replace(body=_inserted(statement.body, missing))
            if isinstance(statement, Loop | If)
            else statement
        )
        if isinstance(statement, Let | Check | Loop | If):
            earliest = len(result)
    return tuple(result)

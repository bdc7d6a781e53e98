"""Bodies of statements in Triton: their control flow, and the registers that live across it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath

from tilewright.cuda.codegen import integers
from tilewright.cuda.codegen.assignments import Assignment
from tilewright.cuda.codegen.context import Context
from tilewright.cuda.codegen.frame import Frame
from tilewright.cuda.codegen.tensors import type_name
from tilewright.cuda.lowering.windows import starts_afresh
from tilewright.cuda.sizes import padded
from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I32
from tilewright.ir.statements import (
    Allocate,
    Assign,
    Check,
    Compound,
    If,
    Let,
    Loop,
    Statement,
    assignments,
    buffers_of,
    read_by,
    walk,
    written_by,
)
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages.allocation import touches


def can_fail(body: Sequence[Statement]) -> bool:
    return any(
        isinstance(statement, Check) or any(isinstance(expr, ex.Guarded) for expr in statement.expressions)
        for statement in walk(body)
    )


def steer(context: Context, statement: Statement, inside: Callable[[Compound], None]) -> None:
    """Writes a Let, Check, If or Loop. `inside` writes the body of one that has a body."""
    frame, writer = Frame(context, statement), context.writer
    alive = " & ok" * context.may_have_failed
    match statement:
        case Let(variable, ex.Index(value)):
            context.names[variable] = writer.define(
                variable.name, frame.sized(value, integers.is_wide(variable)).text
            )
        case Let(variable, value):
            text = integers.resized(frame.value(value).text, value.dtype != I32, integers.is_wide(variable))
            context.names[variable] = writer.define(variable.name, text)
        case Check(valid, failure):
            context.fail_if(f"~{frame.value(valid).text}", failure)
        case If(condition):
            with writer.block(f"if {frame.value(condition).text}{alive}"):
                inside(statement)
        case Loop():
            with _repeating(frame, statement):
                inside(statement)
        case _:
            assert isinstance(statement, Allocate), statement  # The host has reserved its memory.


@contextmanager
def _repeating(frame: Frame, loop: Loop) -> Iterator[None]:
    context, writer = frame.context, frame.writer
    name, wide = writer.name(loop.variable.name), integers.is_wide(loop.start) or integers.is_wide(loop.stop)
    start, stop = (frame.integer(end).text for end in loop.integers)
    if context.may_have_failed:
        stop = f"tl.where(ok, {stop}, {start})"
    if loop.proceed is None:
        header = f"for {name} in range({start}, {stop})"
    else:
        writer.code(f"{name} = {frame.sized(loop.start, wide).text}")
        going = writer.define("going", frame.value(loop.proceed).text)
        header = f"while {going} & ({name} < {stop})"
    with writer.block(header):
        context.names[loop.variable] = f"({integers.resized(name, wide, integers.is_wide(loop.variable))})"
        yield
        if loop.proceed is not None:
            writer.code(f"{going} = {Frame(context, loop).value(loop.proceed).text}")
            writer.line(f"{name} = {name} + 1")


class Body:
    """Writes what one program of a kernel does for one tile."""

    def __init__(self, context: Context, statements: Sequence[Statement]) -> None:
        self._context, self._touches = context, touches(statements)
        self._location: Location | None = None
        self._inner = {v for s in walk(statements) if isinstance(s, Let | Loop) for v in s.binds}
        self._carried: set[Buffer] = set()
        self._extents: dict[Buffer, set[tuple[Int, ...]]] = defaultdict(set)
        for stage in assignments(statements):
            for element in stage.accesses:
                self._extents[element.buffer].add(_extents(element))
        self._write(statements)

    def _write(self, statements: Sequence[Statement]) -> None:
        context = self._context
        for statement in statements:
            if isinstance(statement, Compound):
                self._compound(statement)
                continue
            # A program may read what it never wrote, such as np.empty.
            resumes = isinstance(statement, Assign) and statement.resume != 0
            self._declare(b for b in buffers_of([statement]) if resumes or b in read_by([statement]))
            if isinstance(statement, Assign):
                self._note(statement.location)
                Assignment(context, statement, self._keeps_rest(statement.target)).write()
            else:
                steer(context, statement, self._inside)

    def _note(self, location: Location | None) -> None:
        if location is not None and location != self._location:
            self._context.writer.line(f"# {PurePath(location.file).name!a}, line {location.line}")
            self._location = location

    def _keeps_rest(self, target: ex.Element) -> bool:
        """Whether a later statement might read lanes of the register that this one doesn't cover."""
        if target.buffer not in self._context.names:
            return False
        changes = any(not self._inner.isdisjoint(sym.free(size)) for size in _extents(target))
        return len(self._extents[target.buffer]) > 1 or (changes and target.buffer in self._carried)

    def _declare(self, buffers: Iterator[Buffer]) -> None:
        context = self._context
        for buffer in buffers:
            if buffer in context.placement.registers and buffer not in context.names:
                shape = tuple(size for size in map(padded, buffer.shape) if size > 1)
                zeros = f"tl.full({shape}, 0, {type_name(buffer.dtype)})"
                context.names[buffer] = context.writer.define(buffer.name, zeros)

    def _compound(self, statement: Compound) -> None:
        context, inside = self._context, touches([statement])
        tested = read_by([statement.replace(body=())])
        self._declare(
            buffer
            for buffer, count in inside.items()
            if buffer in tested or count < self._touches[buffer] or not starts_afresh(buffer, statement.body)
        )
        self._carried |= {buffer for buffer in inside if buffer in context.names}
        context.may_have_failed |= isinstance(statement, Loop) and can_fail(statement.body)
        outer, read, written = dict(context.names), set(context.read), set(context.written)
        steer(context, statement, self._inside)
        # The body may not have run, and so neither may its barriers.
        context.names, context.read, context.written = (
            outer,
            context.read | read | tested,
            context.written | written,
        )

    def _inside(self, statement: Compound) -> None:
        context = self._context
        in_memory = written_by(statement.body) - context.placement.registers
        if isinstance(statement, Loop) and (context.written or (context.read and in_memory)):
            context.barrier()
        self._write(statement.body)
        if isinstance(statement, Loop) and in_memory and (context.read or context.written):
            context.barrier()


def _extents(element: ex.Element) -> tuple[Int, ...]:
    return tuple(
        entry.size if isinstance(entry, Var) and entry.extent is not None else 1 for entry in element.index
    )

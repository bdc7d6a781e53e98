"""Generates statements, for blocks and for control programs alike."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext

from tilewright.cpu import services
from tilewright.cpu.codegen import calls
from tilewright.cpu.codegen.context import Context
from tilewright.cpu.codegen.nest import write_nest
from tilewright.cpu.codegen.passing import only_passing
from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.llvm.builder import Function, Value
from tilewright.cpu.services.watching import CYCLES_PER_ITERATION
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Failure, Guarded
from tilewright.ir.statements import (
    Allocate,
    Assign,
    Check,
    If,
    Let,
    Loop,
    Nest,
    Statement,
    assignments,
    walk,
)
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access

Writer = Callable[[Statement, Scope], None]


def failures_of(body: Iterable[Statement]) -> list[Failure]:
    """What can go wrong in the statements, each once."""
    failing = (part for statement in walk(body) for part in (*statement.expressions, statement))
    return list(dict.fromkeys(part.failure for part in failing if isinstance(part, Guarded | Check)))


def needs_services(body: Iterable[Statement]) -> bool:
    return any(isinstance(s, Allocate) or (isinstance(s, Loop) and s.location) for s in walk(body))


def write_function_body(
    code: Function,
    machine: Machine,
    body: Sequence[Statement],
    pointers: dict[Buffer, Value],
    scalars: dict[Var, Value],
    call: Value,
    failures: list[Failure],
    other: Writer | None = None,
    finish: Callable[[Scope], None] | None = None,
    around: Callable[[Scope], AbstractContextManager[Scope]] = nullcontext,
    streamed: tuple[Buffer, ...] = (),
    on_failure: Callable[[], None] | None = None,
) -> None:
    """Writes all of a function that returns 0, a place in `failures` counted from 1, or a service's status.

    `other` writes the statements that a level adds. `finish` runs after the body, with its variables,
    and `on_failure` instead if something failed. `around` wraps the first two. Memory from an Allocate is
    released at the end, unless `finish` takes it with `Context.hand_over`.
    """
    allocated = dict.fromkeys(statement.buffer for statement in walk(body) if isinstance(statement, Allocate))
    context = Context(code, machine, pointers, call, failures, allocated, only_passing(body))
    with context.body(on_failure), around(Scope(context, streamed).binding(scalars)) as scope:
        scope = _write_all(body, scope, other)
        if finish:
            finish(scope)
    if streamed:
        code.fence()  # Other cores may otherwise see streaming stores late.
    code.ret(context.status.value)


def _write_all(body: Iterable[Statement], outer: Scope, other: Writer | None) -> Scope:
    code, context = outer.code, outer.context
    for statement in body:
        # Memory changes between statements, so no value that one of them loaded is kept for the next.
        scope = outer.binding({})
        match statement:
            case Nest(body=(Assign(kind="contract") as stage,), prefetch=prefetch):
                calls.write_call(stage, scope, prefetch)
            case Nest():
                write_nest(statement, scope)
                if failures_of([statement]):
                    context.fail_if(context.status.value.ne(0), context.status.value)
            case Assign():
                calls.write_call(statement, scope)
            case Let(variable, value):
                outer = outer.binding({variable: scope.value(value)})
            case Check(valid, failure):
                context.fail_if(~scope.value(valid), context.number(failure))
            case Allocate(buffer) if buffer in context.passing:
                pass
            case Allocate(buffer, size):
                if len(buffer.shape) > 1 and sym.most(size) > sym.LARGEST_SIZE:
                    context.limit_product([scope.integer(length) for length in buffer.shape])
                context.allocate(buffer, scope.integer(size))
            case If(condition, inside):
                with code.when(scope.value(condition)):
                    _write_all(inside, outer, other)
            case Loop():
                _write_loop(statement, scope, other)
            case _:
                assert other is not None
                other(statement, scope)
    return outer


def _write_loop(loop: Loop, outer: Scope, other: Writer | None) -> None:
    code, context = outer.code, outer.context
    with ExitStack() as blocks:
        way_out = blocks.enter_context(code.forever()) if loop.proceed else None
        with outer.loop(loop.variable, loop.start, loop.stop) as scope:
            if way_out and loop.proceed:
                way_out.break_if(~scope.binding({}).value(loop.proceed))
            if loop.location:
                cycles = (
                    CYCLES_PER_ITERATION
                    + sum(access.points(s.variables) for s in assignments(loop.body)) // 8
                )
                context.fail_if(services.interrupted(code, context.call, cycles), services.INTERRUPTED)
            _write_all(loop.body, scope, other)
        if way_out:
            way_out.break_if(code.constant(1).ne(0))

"""Generates a block's function: `int64 name(parameters..., scalars..., scratch, call, first_tile, stop_tile)`."""

from collections.abc import Iterable, Iterator

from tilewright.cpu.codegen import calls
from tilewright.cpu.codegen.nest import write_nest
from tilewright.cpu.codegen.scope import Context, Scope
from tilewright.cpu.llvm.builder import POINTER, Module
from tilewright.cpu.routines import matmul, transpose
from tilewright.cpu.routines.unit import Unit
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import F32, I64
from tilewright.ir.expressions import Failure, Guarded
from tilewright.ir.levels import Block
from tilewright.ir.statements import Assign, Loop, Statement, assignments
from tilewright.machine import Machine


def failures(block: Block) -> list[Failure]:
    """The block returns 0, or the place in this list, counted from 1, of what went wrong."""
    expressions = (expr for stage in assignments(block.body) for expr in stage.expressions)
    return list(dict.fromkeys(expr.failure for expr in expressions if isinstance(expr, Guarded)))


def units(block: Block, machine: Machine) -> list[Unit]:
    """The block, and then the routines that it calls."""
    routines = {unit.name: unit for stage in _called(block.body) for unit in [calls.routine(stage, machine)]}
    return [Unit(block.name, lambda: _write(block, machine)), *routines.values()]


def standard_units(machine: Machine) -> list[Unit]:
    """The routines that most programs with a contraction need."""
    return [
        matmul.outer_products(F32, machine),
        matmul.dot_products(F32, machine),
        transpose.transposition(4, machine),
    ]


def _called(body: Iterable[Statement]) -> Iterator[Assign]:
    for statement in body:
        if isinstance(statement, Assign):
            yield statement
        elif isinstance(statement, Loop):
            yield from _called(statement.body)


def _write(block: Block, machine: Machine) -> Module:
    module = Module()
    types = [POINTER] * len(block.parameters) + [I64] * len(block.scalars)
    with module.function(block.name, I64, *types, POINTER, POINTER, I64, I64) as code:
        *passed, scratch, _call, first, stop = code.arguments
        parameters, scalars = passed[: len(block.parameters)], passed[len(block.parameters) :]
        pointers = dict(zip(block.parameters, parameters, strict=True))
        pointers |= {buffer: scratch.at(offset) for buffer, offset in block.locals}
        context = Context(code, machine, pointers, block.streamed, failures(block), code.variable(0))
        with code.count(first, stop) as number:
            tile = sym.Var("tile", block.tiles)
            scope = Scope(context).binding({tile: number, **dict(zip(block.scalars, scalars, strict=True))})
            steps = sym.dense_strides(variable.size for variable in block.grid)
            position = {
                v: scope.integer(tile // step % v.size) for v, step in zip(block.grid, steps, strict=True)
            }
            _write_all(block.body, scope.binding(position))
        if block.streamed:
            code.fence()  # Other cores may otherwise see streaming stores late.
        code.ret(context.status.value)
    return module


def _write_all(body: Iterable[Statement], scope: Scope) -> None:
    for statement in body:
        if isinstance(statement, Assign):
            calls.write_call(statement, scope.binding({}))
        elif isinstance(statement, Loop):
            with scope.loop(statement.variable, statement.start, statement.stop) as inner:
                _write_all(statement.body, inner)
        else:
            write_nest(statement, scope)

"""Generates a block: `int64 name(parameters..., scalars..., scratch, call, first_tile, stop_tile)`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tilewright.cpu import services
from tilewright.cpu.codegen import calls
from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.codegen.statements import failures_of, needs_services, write_function_body
from tilewright.cpu.llvm.builder import POINTER, Module
from tilewright.cpu.routines import matmul, transpose
from tilewright.cpu.routines.unit import Unit
from tilewright.ir.dtypes import F32, I64, U64
from tilewright.ir.expressions import Failure
from tilewright.ir.levels import Block
from tilewright.ir.statements import Assign, Compound, Nest, Statement
from tilewright.machine import Machine


def failures(block: Block) -> list[Failure]:
    """The block returns 0, or the place in this list, counted from 1, of what went wrong."""
    return failures_of(block.body)


def units(block: Block, machine: Machine) -> list[Unit]:
    """The block, and then the routines that it calls."""
    routines = {unit.name: unit for stage in _called(block.body) for unit in [calls.routine(stage, machine)]}
    needed = services.units(machine) if needs_services(block.body) else []
    return [Unit(block.name, lambda: _write(block, machine)), *routines.values(), *needed]


def standard_units(machine: Machine) -> list[Unit]:
    """The routines that most programs with a contraction need."""
    products = [matmul.outer_products(F32, machine), matmul.dot_products(F32, F32, machine)]
    return [*products, transpose.transposition(F32.itemsize, machine)]


def _called(body: Iterable[Statement]) -> Iterator[Assign]:
    for statement in body:
        if isinstance(statement, Assign):
            yield statement
        elif isinstance(statement, Nest):
            yield from (stage for stage in statement.body if stage.kind == "contract")
        elif isinstance(statement, Compound):
            yield from _called(statement.body)


def _write(block: Block, machine: Machine) -> Module:
    module = Module()
    types = [POINTER] * len(block.parameters) + [I64] * len(block.scalars)
    with module.function(block.name, I64, *types, POINTER, POINTER, I64, I64) as code:
        *passed, scratch, call, first, stop = code.arguments
        pointers = dict(zip(block.parameters, passed, strict=False))
        pointers |= {buffer: scratch.at(offset) for buffer, offset in block.locals}
        scalars = dict(zip(block.scalars, passed[len(block.parameters) :], strict=True))

        @contextmanager
        def each_tile(scope: Scope) -> Iterator[Scope]:
            counts = {variable: scope.integer(variable.size).to(U64) for variable in block.grid[1:]}
            with code.count(first, stop) as number:
                rest, position = number.to(U64), {}
                for variable, count in reversed(counts.items()):
                    rest, position[variable] = rest // count, (rest % count).to(I64)
                yield scope.binding(position | dict.fromkeys(block.grid[:1], rest.to(I64)))

        write_function_body(
            code,
            machine,
            block.body,
            pointers,
            scalars,
            call,
            failures(block),
            around=each_tile,
            streamed=block.streamed,
        )
    return module

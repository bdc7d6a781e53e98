"""Turns each assignment into a nest of loops, in the order that suits its memory.

Two kinds of assignment stay outside nests, for the shared routines: contractions, and plain
copies that transpose, whose last two axes are the source's contiguous one and then the target's.
"""

from collections.abc import Iterable, Iterator

from tilewright.cpu.lowering.merging import merge_into
from tilewright.cpu.lowering.transposing import contiguous_run, is_worth_turning, transposition, turned_copy
from tilewright.cpu.lowering.vectors import by_channel, vector_variable
from tilewright.cpu.routines import sorting
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Compound, Nest, Statement, in_loops
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, staging


def form_nests(body: Iterable[Statement], machine: Machine) -> tuple[Statement, ...]:
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Compound):
            result.append(statement.replace(body=form_nests(statement.body, machine)))
        elif isinstance(statement, Assign) and statement.kind == "sort":
            result.append(_sort_rows(statement, machine))
        elif isinstance(statement, Assign) and statement.kind != "contract":
            for step in _steps(statement, machine):
                merge_into(step, result)
        else:
            result.append(statement)
    return tuple(result)


def _steps(stage: Assign, machine: Machine) -> Iterator[Statement]:
    if not stage.variables:
        yield Nest((), (stage,))
        return
    if channels := by_channel(stage, machine):
        yield from (step for channel in channels for step in _steps(channel, machine))
        return
    order, vector = access.memory_order(stage), vector_variable(stage, machine)
    crossing = [load for load in stage.loads if is_worth_turning(load, stage, vector, machine)]
    if (
        stage.kind == "map"
        and crossing == [stage.value]
        and len(contiguous_run(crossing[0], stage, vector)) == 1
        and (direct := transposition(stage, vector, machine))
    ):
        yield direct
        return
    staged: dict[Expr, Expr] = {}
    for load in crossing:
        staged[load], copy = turned_copy(load, stage, vector)
        yield transposition(copy, vector, machine) or stage
    if staged:
        stage = stage.replace(value=ex.Rewriter(rule=lambda expr: staged.get(expr, expr))(stage.value))
    if stage.kind == "scatter" or vector in stage.over:
        order = (
            *(v for v in order if v in stage.axes),
            *(stage.over if stage.kind == "scatter" else (v for v in order if v in stage.over)),
        )
    yield Nest(tuple(staging.innermost(order, vector)), (stage,))


def _sort_rows(stage: Assign, machine: Machine) -> Statement:
    """One row at a time, from keys in a local that also has room for the routine's own work."""
    place, term = stage.over
    dtype, location = stage.value.dtype, stage.location
    room = (size := access.padded(term.size)) + 1 + sorting.scratch_elements(size) * (8 // dtype.itemsize)
    keys = Element(Buffer("keys", "local", dtype, (room,), (1,)), (term,))
    found = stage.target
    if found.step(place) != 1:
        found = staging.local("positions", found.dtype, [place], stage)
    body: tuple[Statement, ...] = (
        *_steps(Assign(keys, stage.value, (term,), location=location), machine),
        stage.replace(target=found, value=keys, axes=()),
        *(
            _steps(Assign(stage.target, found, (place,), location=location), machine)
            if found is not stage.target
            else ()
        ),
    )
    return in_loops(stage.axes or [Var("once", 1)], body)[0]

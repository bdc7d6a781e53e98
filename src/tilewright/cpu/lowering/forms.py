"""Gives work a second form where a size changes between calls, and the planned form suits only its own."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from tilewright.cpu.lowering.nests import form_nests
from tilewright.cpu.lowering.vectors import vector_variable
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign, If, Let, Statement, assignments, free_variables, transform
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, matrix

# Vectors may run across rows up to this length, and never across those of the second.
SHORT_ROW, LONG_ROW = 32, 256


def with_other_form(
    product: Assign,
    planned: list[Statement],
    lower: Callable[[Assign, Var], list[Statement]],
    machine: Machine,
) -> list[Statement]:
    """Many rows take outer products, and few run along the weights as those lie in memory.

    `lower` gives a product's form for a variable along the lanes.
    """
    rows = [] if matrix.packed_factor(product) else matrix.changing_rows(product, machine)
    room = matrix.FEW_ROWS - sym.product(row.size for row in rows)
    if sym.at_most(0, room) or sym.at_most(room, -1):
        return planned
    is_for_few = sym.typical(room) >= 0
    lets = _likely([row.size for row in rows], matrix.MANY_ROWS if is_for_few else 1)
    lanes = [v for v in (product.axes if is_for_few else product.variables) if v not in rows]
    weights = max(product.loads, key=lambda load: len(load.free.intersection(lanes)))
    lane = min(lanes, key=lambda variable: access.stride(weights, variable) or math.inf)
    other = lower(_resized(product, rows, lets), lane)
    return _either(room if is_for_few else -1 - room, planned, [*lets.values(), *other])


def nests_for_any_length(body: Sequence[Statement], machine: Machine) -> tuple[Statement, ...]:
    """Vectors that run across short rows would be very slow across long ones."""
    planned, stages = form_nests(body, machine), list(assignments(body))
    short = [row.size for stage in stages for row in _short_rows(stage, machine)]
    short = [size for size in short if sym.free(size).issubset(free_variables(body))]
    if not short or any(stage.kind == "contract" for stage in stages):
        return planned
    lets = _likely(short, LONG_ROW)
    long = transform(body, lambda s: [_resized(s, s.variables, lets) if isinstance(s, Assign) else s])
    longest = functools.reduce(sym.maximum, lets)
    return (*_either(SHORT_ROW - longest, planned, [*lets.values(), *form_nests(long, machine)]),)


def _short_rows(stage: Assign, machine: Machine) -> list[Var]:
    """The contiguous variables that may be long, and that the stage's vectors don't run along."""
    short = [
        variable
        for variable in stage.variables
        if sym.changes_by_call(variable.size)
        and sym.typical(variable.size) <= SHORT_ROW < LONG_ROW <= sym.most(variable.size)
        and any(load.step(variable) == 1 for load in stage.loads)
    ]
    return short if short and stage.kind != "sort" and vector_variable(stage, machine) not in short else []


def _likely(sizes: Iterable[Int], hint: int) -> dict[Int, Let]:
    """Lowering goes by likely sizes, so the other form gets equal ones that are likely to be `hint`."""
    return {n: Let(Var("size", sym.most(n) + 1, hint=hint), ex.index(n)) for n in sizes if sym.free(n)}


def _resized(stage: Assign, variables: Iterable[Var], lets: Mapping[Int, Let]) -> Assign:
    own = {old: Var(old.name, lets[old.size].variable) for old in variables if old.size in lets}
    return stage.reindexed(own, {old: (new,) for old, new in own.items()})


def _either(margin: Int, planned: Sequence[Statement], other: Sequence[Statement]) -> list[Statement]:
    return [If(ex.non_negative(margin), tuple(planned)), If(ex.non_negative(-1 - margin), tuple(other))]

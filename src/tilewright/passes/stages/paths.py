"""Specialises the user's innermost loops by path: peels their ends, drops decided branches and unrolls.

Only innermost loops are copied, and only a few times, so the code stays linear in the program's size.
"""

import dataclasses
from collections.abc import Iterable, Iterator

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import (
    Assign,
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
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages.forming import without_empty_axes

LARGEST_PEELED, LARGEST_UNROLLED = 16, 4
UNROLL_FACTORS = (4, 2, 1)


def instance(body: Iterable[Statement], values: dict[Var, Int]) -> tuple[Statement, ...]:
    """A copy of the statements with `values` substituted, variables of its own, and decided branches gone."""
    values, copies = dict(values), list[Statement]()
    for statement in body:
        for old in statement.binds:
            extent = None if old.extent is None else sym.substitute(old.extent, values)
            values[old] = dataclasses.replace(old, extent=extent)
        copy = statement.rewritten(ex.Rewriter(dict(values)))
        match copy:
            case Assign(axes=axes, over=over):
                copy = copy.replace(axes=tuple(values[v] for v in axes), over=tuple(values[v] for v in over))
            case Let(variable) | Loop(variable):
                copy = copy.replace(variable=values[variable])
        if isinstance(copy, Compound):
            copy = copy.replace(body=instance(copy.body, values))
        match copy:
            case If(ex.Constant(value=taken), inside):
                copies += inside if taken else ()
            case Check(ex.Constant(value=valid)) if valid:
                pass
            case Assign():
                copies += without_empty_axes(copy)
            case _:
                copies.append(copy)
    return tuple(copies)


def can_copy(loop: Loop) -> bool:
    """Copies share their buffers, so no shape may depend on a variable of the loop's."""
    own = {variable for statement in walk([loop]) for variable in statement.binds}
    innermost = not any(isinstance(statement, Loop) for statement in walk(loop.body))
    fixed = all(own.isdisjoint(sym.free(size)) for buffer in buffers_of(loop.body) for size in buffer.shape)
    return innermost and fixed and loop.proceed is None


def peeled(loop: Loop) -> Iterator[Loop | If]:
    """Runs the loop's first or last trip apart, where that decides a branch for all the others."""
    counter, trips = loop.variable, loop.stop
    statements = list(walk(loop.body))
    branches = (statement for statement in statements if isinstance(statement, If))
    tests = {e.value for s in branches for e in s.expressions if isinstance(e, ex.NonNegative)}
    first = any(test in (counter - 1, -counter) for test in tests)
    last = any(test in (trips - 2 - counter, counter - trips + 1) for test in tests)
    if not (first or last) or len(statements) > LARGEST_PEELED or not can_copy(loop):
        yield loop
        return
    if first:
        yield If(ex.non_negative(trips - 1), instance(loop.body, {counter: 0}))
    middle = Var(counter.name, sym.maximum(0, trips - first - last))
    known = {test: test == trips - 2 - counter for test in (trips - 2 - counter, counter - trips + 1) if last}
    decide = ex.Rewriter(rule=lambda e: _decided(e, known))
    inside = transform(loop.body, lambda statement: [statement.rewritten(decide)])
    yield loop.replace(
        variable=middle, stop=middle.size, body=instance(inside, {counter: middle + int(first)})
    )
    if last:
        yield If(ex.non_negative(trips - 1 - first), instance(loop.body, {counter: trips - 1}))


def _decided(expr: ex.Expr, known: dict[Int, bool]) -> ex.Expr:
    is_known = isinstance(expr, ex.NonNegative) and expr.value in known
    return ex.constant(known[expr.integers[0]], expr.dtype) if is_known else expr


def unrolled(loop: Loop) -> list[Loop]:
    """A loop over a few scalar statements, as one that takes several trips at once and others for the rest.

    For any other loop the list is empty.
    """
    statements = list(walk(loop.body))
    scalar = all(not s.variables if isinstance(s, Assign) else not isinstance(s, If) for s in statements)
    if not scalar or len(statements) > LARGEST_UNROLLED or not can_copy(loop):
        return []
    loops: list[Loop] = []
    done: Int = 0
    for factor in UNROLL_FACTORS:
        step = Var(loop.variable.name, (sym.maximum(0, loop.stop) - done) // factor)
        trips = (
            instance(loop.body, {loop.variable: done + factor * step + place}) for place in range(factor)
        )
        if step.size != 0:
            loops.append(loop.replace(variable=step, stop=step.size, body=sum(trips, ())))
        done = done + factor * step.size
    return loops

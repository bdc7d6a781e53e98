"""Generates contractions and transposing copies, as calls of the shared routines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from tilewright.cpu.codegen.coalescing import coalesce
from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.routines import matmul, panels, sorting, transpose
from tilewright.cpu.routines.unit import Unit
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import matrix


def _operands(contraction: Assign) -> tuple[Element, Element]:
    a, b = map(matrix.narrowest, contraction.value.children)
    assert isinstance(a, Element) and isinstance(b, Element)
    return a, b


def _takes_dots(contraction: Assign) -> bool:
    return all(operand.step(contraction.over[-1]) == 1 for operand in _operands(contraction))


def routine(stage: Assign, machine: Machine) -> Unit:
    if stage.kind == "sort":
        return sorting.sort(stage.value.dtype, machine)
    if stage.kind == "map":
        return transpose.transposition(stage.target.dtype.itemsize, machine)
    if packed := matrix.packed_factor(stage):
        return panels.panel_products(stage.value.dtype, packed.dtype, machine)
    if _takes_dots(stage):
        return matmul.dot_products(stage.value.dtype, _operands(stage)[1].dtype, machine)
    return matmul.outer_products(stage.value.dtype, machine)


def write_call(stage: Assign, scope: Scope, prefetch: Sequence[Element] = ()) -> None:
    """A contraction may `prefetch` what its larger factor will be next time, or with panels, companions."""
    name = routine(stage, scope.context.machine).name
    if stage.kind == "contract" and matrix.packed_factor(stage):
        _contract_panels(name, stage, scope, prefetch)
        return
    if stage.kind == "contract":
        _contract(name, stage, scope, prefetch[0].address - _operands(stage)[1].address if prefetch else 0)
        return
    source = stage.value
    assert isinstance(source, Element)
    if stage.kind == "sort":
        place, term = stage.over
        with _around(scope, stage, stage.over) as inner:
            # The scratch follows the keys, at a whole int64.
            scratch = source.substituted({term: sym.ceil_divide(term.size, 2) * 2})
            _call(name, inner, [term.size, place.size, source, stage.target, scratch])
        return
    column, row = stage.axes[-2:]
    with _around(scope, stage, [row, column]) as inner:
        arguments = [
            row.size,
            column.size,
            source,
            _step(source, row),
            stage.target,
            _step(stage.target, column),
        ]
        _call(name, inner, arguments)


def _contract(name: str, stage: Assign, scope: Scope, ahead: Int) -> None:
    dots = _takes_dots(stage)
    a, b = _operands(stage)
    by_side = sorted(stage.axes, key=lambda v: (v not in a.free or v not in b.free, v in b.free))
    _, (stage,) = coalesce([*by_side, *stage.over], [stage])
    (a, b), c, k = _operands(stage), stage.target, stage.over[-1]
    i, j = (
        _longest([v for v in stage.axes if v in own.free and v not in other.free])
        for own, other in ((a, b), (b, a))
    )
    j = j if dots else stage.axes[-1]
    terms = sym.product([k.size, *(sym.minimum(1, outer.size) for outer in stage.over[:-1])])
    resume = stage.resume + sym.total(stage.over[:-1])
    if dots:
        layout = [a, _step(a, i), b, _step(b, j), c, _step(c, i), _step(c, j)]
    else:
        panel = scope.context.machine.panel(c.dtype)
        layout = [a, _step(a, i), _step(a, k), b, _step(b, k), _step(b, j, panel), c, _step(c, i)]
    with _around(scope, stage, [i, j, k]) as inner:
        _call(name, inner, [i.size, j.size, terms, *layout, resume, ahead])


class _Run(NamedTuple):
    """Nested variables that the operands all see as one, and each operand's step along it."""

    variables: tuple[Var, ...]
    size: Int
    steps: tuple[Int, ...]


def _two_runs(variables: Sequence[Var], steps: Callable[[Var], tuple[Int, ...]]) -> tuple[_Run, _Run]:
    """The outer and the inner of the two innermost runs."""
    runs: list[_Run] = []
    for variable in reversed(variables):
        if runs and steps(variable) == tuple(step * runs[-1].size for step in runs[-1].steps):
            runs[-1] = _Run((variable, *runs[-1].variables), variable.size * runs[-1].size, runs[-1].steps)
        elif variable.size != 1 or not runs:
            runs.append(_Run((variable,), variable.size, steps(variable)))
    runs += [_Run((), 1, (0,) * panels.ADDRESSES)] * 2
    return runs[1], runs[0]


def _contract_panels(name: str, stage: Assign, scope: Scope, companions: Sequence[Element]) -> None:
    (a, b), c, j = _operands(stage), stage.target, stage.axes[-1]
    panel = scope.context.machine.panel(c.dtype)
    rows = [variable for variable in stage.axes if variable not in b.free and variable is not j]
    matrices = [a, c, *companions, *[c] * (panels.COMPANIONS - len(companions))]
    g, i = _two_runs(rows, lambda v: tuple(_step(each, v) for each in matrices))
    r, k = _two_runs(stage.over, lambda v: (_step(a, v), panel if v is stage.over[-1] else _step(b, v)))
    taken = [*g.variables, *i.variables, j, *r.variables, *k.variables]
    arguments = [
        *(g.size, i.size, j.size, r.size, k.size, stage.resume + sym.total(stage.over)),
        *(b, b.buffer.layout[-3 - len(stage.over)], r.steps[1], r.steps[0]),
        *(argument for own in zip(matrices, g.steps, i.steps, strict=False) for argument in own),
    ]
    with _around(scope, stage, taken) as inner:
        _call(name, inner, arguments)


def _longest(variables: list[Var]) -> Var:
    return max(variables, key=lambda variable: sym.typical(variable.size), default=Var("none", 1))


def _step(element: Element, variable: Var, by: int = 1) -> Int:
    return sym.substitute(element.address, {variable: by}) - sym.substitute(element.address, {variable: 0})


@contextmanager
def _around(scope: Scope, stage: Assign, taken: Sequence[Var]) -> Iterator[Scope]:
    """Loops over the variables that the routine doesn't take, with those that it does at their start."""
    with ExitStack() as loops:
        for variable in stage.variables:
            if variable not in taken:
                # Even a sum of no terms must store its zero.
                stop = sym.maximum(1, variable.size) if variable in stage.over else variable.size
                scope = loops.enter_context(scope.loop(variable, 0, stop))
        yield scope.binding(dict.fromkeys(taken, scope.code.constant(0)))


def _call(name: str, scope: Scope, arguments: Sequence[Element | Int]) -> None:
    values: list[Value] = [
        scope.pointer(a) if isinstance(a, Element) else scope.integer(a) for a in arguments
    ]
    scope.code.call(name, None, *values)

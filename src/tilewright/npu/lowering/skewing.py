"""Lets the cube and the vector cores work at once in a loop that feeds one product from another.

As attention is written, each side waits for the other twice in every trip. Here the first product runs a
trip early and whatever takes the second runs a trip late, so both have the vector work to hide behind.
"""

from collections.abc import Iterable, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Loop, Statement, buffers_of, read_by, written_by
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.guarding import if_below
from tilewright.passes.stages import access, staging


def skewed(loop: Statement) -> list[Statement]:
    if not isinstance(loop, Loop) or loop.proceed is not None or any(map(ex.lookups_in, loop.integers)):
        return [loop]
    stages = [stage for stage in loop.body if isinstance(stage, Assign)]
    products = [stage for stage in stages if stage.kind == "contract"]
    if len(stages) < len(loop.body) or len(products) != 2 or sym.at_most(loop.stop, loop.start + 1):
        return [loop]
    first, second = products
    late = _bound_up_with(second, stages)
    if not (_can_run_early(first, second, stages) and _can_run_late(late, second, stages)):
        return [loop]
    inputs = written_by(stages) - written_by([second, *late])
    held = {stage: _with_inputs_held(stage, inputs) for stage in late}
    before, after = stages[: (middle := stages.index(second))], stages[middle + 1 :]
    trip, delayed = loop.variable, [stage for _, stage in held.values()]

    def at(place: Int, moved: Iterable[Assign]) -> tuple[Assign, ...]:
        return tuple(_in_trip(stage, trip, place) for stage in moved)

    body = (
        *(stage for stage in before if stage is not first and stage not in late),
        *if_below(trip + 1, loop.stop, at(trip + 1, [first])),
        *if_below(loop.start, trip, at(trip - 1, delayed)),
        *(copy for stage in before if stage in late for copy in held[stage][0]),
        second,
        *(kept for stage in after for kept in (held[stage][0] if stage in late else [stage])),
    )
    whole = (*at(loop.start, [first]), loop.replace(body=body), *at(loop.stop - 1, delayed))
    return if_below(loop.start, loop.stop, whole)


def _bound_up_with(product: Assign, stages: Sequence[Assign]) -> list[Assign]:
    """The other stages that touch its result, or anything that one of those writes."""
    found: list[Assign] = []
    while True:
        theirs = written_by([product, *found])
        touching = [s for s in stages if s is not product and not theirs.isdisjoint(buffers_of([s]))]
        if touching == found:
            return found
        found = touching


def _can_run_early(first: Assign, second: Assign, stages: Sequence[Assign]) -> bool:
    """Its factors never change, and only the stages between the two products use its result."""
    start, stop = stages.index(first), stages.index(second)
    outside, between = [*stages[:start], *stages[stop:]], stages[start + 1 : stop]
    return (
        read_by([first]).isdisjoint(written_by(stages))
        and first.target.buffer.space == "local"
        and first.target.buffer not in {*buffers_of(outside), *written_by(between)}
    )


def _can_run_late(late: Sequence[Assign], second: Assign, stages: Sequence[Assign]) -> bool:
    """They only add to what is the task's own, and their inputs last until the second product."""
    before, theirs = stages[: stages.index(second)], written_by([second, *late])
    return (
        bool(late)
        and all(buffer.space == "local" for buffer in theirs)
        and all(s.kind == "map" and not any(element.children for element in s.accesses) for s in late)
        and theirs.isdisjoint(read_by([second]))
        and second.target.buffer not in {*buffers_of(before), *written_by(late)}
        and all(
            read_by([stage]).isdisjoint(written_by(before[place:]) - theirs)
            for place, stage in enumerate(before)
            if stage in late
        )
        and read_by(late).isdisjoint(written_by(s for s in before if s.kind == "contract"))
    )


def _with_inputs_held(stage: Assign, inputs: set[Buffer]) -> tuple[list[Assign], Assign]:
    """Copies of what it computes from `inputs`, which the next trip changes, and the stage on those."""
    copies: list[Assign] = []
    done: dict[Expr, Expr] = {}

    def held(value: Expr) -> Expr:
        if value not in done:
            sources = {expr.buffer for expr in ex.walk([value]) if isinstance(expr, Element)}
            if sources and sources <= inputs:
                done[value] = place = staging.local("held", value.dtype, access.used(value, stage), stage)
                copies.append(staging.copy(place, value, stage))
            else:
                done[value] = value.rebuilt(held, lambda integer: integer)
        return done[value]

    return copies, stage.replace(value=held(stage.value))


def _in_trip(stage: Assign, trip: Var, place: Int) -> Assign:
    fresh = {old: Var(old.name, sym.substitute(old.size, {trip: place})) for old in stage.variables}
    return stage.reindexed({trip: place, **fresh}, {old: (new,) for old, new in fresh.items()})

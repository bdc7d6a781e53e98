"""Lets a time-stepping loop alternate between two buffers, instead of copying each new state back."""

import dataclasses
from collections.abc import Iterable

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Assign, If, Loop, Statement, assignments, moved, transform, written_by
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import paths
from tilewright.passes.stages.allocation import private_to, touches


def alternate_states(body: Iterable[Statement], machine: Machine) -> tuple[Statement, ...]:
    body = tuple(body)
    everywhere = touches(body)

    def alternated(loop: Statement) -> list[Statement]:
        if not isinstance(loop, Loop) or not paths.can_copy(loop):
            return [loop]
        private = private_to([loop], everywhere)
        step, news = list(loop.body), dict[Buffer, Buffer]()
        while step and (pair := _copied_back(step[-1])) and pair[1] in private:
            news[pair[0]] = pair[1]
            step.pop()
        is_simple = len(set(news.values())) == len(news) and written_by(step).isdisjoint(news)
        if not is_simple or not any(_is_stencil_of(state, step, machine) for state in news):
            return [loop]

        def trip(statements: Iterable[Statement], number: sym.Int, swapped: bool) -> tuple[Statement, ...]:
            # What only one trip touches can shrink to a tile.
            own = {b: dataclasses.replace(b) for b in private if b not in news.values()}
            swaps = news | {new: state for state, new in news.items()} if swapped else {}
            return moved(paths.instance(statements, {loop.variable: number}), own | swaps)

        trips = sym.maximum(0, loop.stop)
        pair_number = Var(loop.variable.name, trips // 2)
        both = trip(step, 2 * pair_number, False) + trip(step, 2 * pair_number + 1, True)
        last = If(ex.non_negative(trips % 2 - 1), trip(loop.body, trips - 1, False))
        pairs = loop.replace(variable=pair_number, stop=pair_number.size, body=both)
        return [*paths.instance([pairs, last] if pair_number.size != 0 else [last], {})]

    return transform(body, alternated)


def _copied_back(stage: Statement) -> tuple[Buffer, Buffer] | None:
    """The target and the source of a copy of one whole buffer."""
    if not isinstance(stage, Assign) or stage.kind != "map" or not isinstance(stage.value, ex.Element):
        return None
    target, source = stage.target, stage.value
    is_whole = tuple(v.size for v in stage.axes) == target.buffer.shape == source.buffer.shape
    return (target.buffer, source.buffer) if is_whole and target.index == source.index == stage.axes else None


def _is_stencil_of(state: Buffer, step: list[Statement], machine: Machine) -> bool:
    """Only then is the copy a pass of its own, and one that costs more than compiling the step twice."""
    places = ({load for load in stage.loads if load.buffer is state} for stage in assignments(step))
    return state.typical_bytes >= machine.nearest.size and any(len(loads) > 1 for loads in places)

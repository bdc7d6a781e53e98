"""Generates a nest: its loops, the running results around them, and its body for each vector."""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from tilewright.cpu.codegen import bypassing
from tilewright.cpu.codegen.accumulators import Accumulator, RowTotal, Sink
from tilewright.cpu.codegen.coalescing import coalesce
from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.codegen.stepping import MOST_UNROLL, choose_step
from tilewright.cpu.codegen.weaving import Channels, store_woven, woven_targets
from tilewright.cpu.llvm.builder import Value
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL, computed_as
from tilewright.ir.statements import Assign, Nest
from tilewright.ir.symbolic import Int, Var


def write_nest(nest: Nest, scope: Scope) -> None:
    prefetches = [Assign(element, element, nest.order) for element in nest.prefetch]
    order, stages = coalesce(nest.order, [*nest.body, *prefetches])
    stages, prefetches = stages[: len(nest.body)], stages[len(nest.body) :]
    plain = dataclasses.replace(scope.binding({}), streamed=())
    if order:
        with _unless_empty(order, stages, plain) as full:
            _NestWriter(order, stages, [each.target for each in prefetches], full).write(full, scope.streamed)
    else:
        _write_point(stages, plain, {}, [])


@contextmanager
def _unless_empty(order: list[Var], stages: list[Assign], scope: Scope) -> Iterator[Scope]:
    """What is loaded ahead of an empty loop may not exist. Only reductions still have something to store."""
    loads = [load for stage in stages for load in stage.loads]
    doubtful = [v for v in order if sym.bounds(v.size)[0] <= 0 and any(v not in x.free for x in loads)]
    if not doubtful:
        yield scope
        return
    has_points = functools.reduce(operator.and_, (scope.integer(v.size) > 0 for v in doubtful))
    with scope.code.either(has_points) as (full, empty):
        with full:
            yield scope.binding({})
        with empty:
            if idle := [s.replace(value=s.neutral) for s in stages if s.reduces and {*s.over} & {*doubtful}]:
                _NestWriter(order, idle, [], scope).write(scope.binding({}), ())


def _write_point(
    stages: Sequence[Assign], scope: Scope, sinks: Mapping[Assign, Sink], woven: list[Channels]
) -> None:
    """The body for one span. A stage that combines values feeds its sink, and stores what that gives."""
    loaded: set[ex.Element] = set()
    for stage in stages:
        loaded.update(stage.loads)
        value: Value | None
        if stage in sinks:
            value = sinks[stage](scope)
        elif stage.reducer:
            stored = ex.cast(stage.target, computed_as(stage.target.dtype))
            combined = ex.apply(stage.reducer, stored, ex.cast(stage.value, stored.dtype))
            value = scope.vector(ex.cast(combined, stage.target.dtype))
        else:
            value = scope.vector(stage.value)
        if value is None:
            continue
        is_woven = any(stage.target in channels for channels in woven)
        if stage.target.buffer not in scope.context.passing and not is_woven:
            scope.store(stage.target, value)
        if stage.target in scope.known or stage.target in loaded:
            scope.forget(stage.target)
        scope.known[stage.target] = value
    for channels in woven:
        if channels[0].buffer not in scope.context.passing:
            store_woven(channels, scope)


class _NestWriter:
    def __init__(
        self, order: list[Var], stages: list[Assign], prefetch: list[ex.Element], scope: Scope
    ) -> None:
        self.order, self.stages, self.prefetch = order, stages, prefetch
        self.code, self.machine, self.passing = scope.code, scope.context.machine, scope.context.passing
        self.vector = order[-1]
        self.step = choose_step(self.vector, stages, self.machine)
        self.woven = woven_targets(stages, self.vector)
        self.expressions = list(dict.fromkeys(expr for stage in stages for expr in stage.expressions))
        self.combining = [stage for stage in stages if stage.kind in ("reduce", "scan")]
        self.over = [v for v in order if any(v in stage.over for stage in self.combining)]
        stored = (s.target for s in stages if not s.reduces and s.target.free.issuperset(order))
        self.invariants = [*self.expressions, *stored]

    def write(self, scope: Scope, streamed: tuple[Buffer, ...]) -> None:
        inner = [variable for variable in self.order[:-1] if variable in self.over]
        outer = [variable for variable in self.order[:-1] if variable not in inner]
        with self._loops([scope], outer, {self.vector, *inner}) as (row,):
            if self.vector not in self.over:
                for version in bypassing.versions(self.stages, self.step, row, streamed):
                    for spans in self.step.spans(version, 0, self.vector.size):
                        self._down_lanes([version.across(span) for span in spans], inner)
            elif self.step.lanes == 1:
                self._down_lanes([row], [*inner, self.vector])
            elif self._gathers_ragged_rows():
                with self.code.either(row.integer(self.vector.size) <= RowTotal.PLAIN) as (short, long):
                    with short:
                        self._by_points(row.binding({}))
                    with long:
                        self._along_lanes(row.binding({}), inner)
            else:
                self._along_lanes(row, inner)

    def _gathers_ragged_rows(self) -> bool:
        """Whether a short row is quicker a point at a time: vectors would only add branches to mispredict."""
        is_ragged = any(variable.from_data for variable in sym.free(self.vector.size))
        is_cheap = self.step.unroll > 1 and self.over == [self.vector]
        only_sums = all(stage.reduces or stage.target.buffer in self.passing for stage in self.stages)
        gathers = (e for e in self.expressions if isinstance(e, ex.Element) and e.step(self.vector) is None)
        return is_ragged and is_cheap and only_sums and any(e.children for e in gathers)

    @contextmanager
    def _loops(
        self, scopes: list[Scope], variables: Sequence[Var], within: set[Var]
    ) -> Iterator[list[Scope]]:
        """Loops that the scopes go through together. Those over `within` are still to come."""
        with ExitStack() as loops:
            for place, variable in enumerate(variables):
                for scope in scopes:
                    scope.hoist(self.invariants, {*variables[place:], *within})
                at = loops.enter_context(scopes[0].loop(variable)).known[variable]
                scopes = [scope.binding({variable: at}) for scope in scopes]
            for scope in scopes if within else ():
                scope.hoist(self.invariants, within)
            yield scopes

    def _point(self, scope: Scope, sinks: Mapping[Assign, Sink], starts_step: bool) -> None:
        for element in self.prefetch if starts_step else ():
            for offset in range(0, self.step.points, self.machine.alignment // element.dtype.itemsize):
                scope.prefetch(element.substituted({self.vector: self.vector + offset}))
        is_whole = scope.span is not None and scope.span.mask is None and scope.span.lanes > 1
        _write_point(self.stages, scope, sinks, self.woven if is_whole else [])

    def _down_lanes(self, scopes: list[Scope], over: list[Var]) -> None:
        """Each lane is an output of its own, so any reduction runs inside, in registers."""
        totals = [[Accumulator(stage, scope) for stage in self.combining] for scope in scopes]
        with self._loops(scopes, over, set()) as inside:
            for scope, own in zip(inside, totals, strict=True):
                self._point(scope, {total.stage: total.add for total in own}, scope is inside[0])
        for own in totals:
            for total in own:
                total.finish()

    def _along_lanes(self, scope: Scope, over: list[Var]) -> None:
        """The lanes share one output: each keeps a part of it, and they are combined at the end."""
        step = self.step
        totals = [RowTotal(stage, scope, step.lanes, step.unroll) for stage in self.combining]
        careful = [total for total in totals if total.is_long]

        def run(row: Scope, start: Int, stop: Int) -> None:
            for spans in step.spans(row, start, stop):
                for slot, span in enumerate(spans):
                    sinks = {total.stage: total.sink(slot) for total in totals}
                    self._point(row.across(span), sinks, slot == 0)
            with self.code.when(row.value(ends_chunk)) if careful else nullcontext():
                for total in careful:
                    total.flush()

        extent, chunk = self.vector.size, RowTotal.RUN * step.points
        ends_chunk: ex.Expr = ex.constant(True, BOOL)
        if over and (count := chunk // sym.round_up(max(1, sym.most(extent)), step.points)) > 1:
            # Several short rows make a chunk.
            last = over[-1]
            ends_chunk = ex.non_negative(sym.maximum(last % count - count, last - last.size) + 1)
        with self._loops([scope], over, {self.vector}) as (row,):
            if careful and sym.most(extent) > chunk:
                with row.loop(number := Var("chunk", sym.ceil_divide(extent, chunk))) as part:
                    run(part, number * chunk, sym.minimum(extent, (number + 1) * chunk))
            else:
                run(row, 0, extent)
        for total in totals:
            total.finish()

    def _by_points(self, row: Scope) -> None:
        code, size = self.code, row.integer(self.vector.size)
        totals = [RowTotal(stage, row, 1, 2, is_short=True) for stage in self.combining]
        whole = size & -MOST_UNROLL
        for start, stop, count in (0, whole, MOST_UNROLL), (whole, size, 1):
            with code.count(start, stop, count) as first:
                for place in range(count):
                    sinks = {total.stage: total.sink(place % 2) for total in totals}
                    self._point(row.binding({self.vector: first + place}), sinks, place == 0)
        for total in totals:
            total.finish()

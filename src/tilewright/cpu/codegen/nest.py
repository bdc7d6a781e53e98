"""Generates the loops of a nest: whole vectors first, unrolled if the body is short, then the edge."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from tilewright.cpu.codegen.accumulators import Accumulator, RowTotal
from tilewright.cpu.codegen.coalescing import coalesce
from tilewright.cpu.codegen.scope import Scope, Span
from tilewright.cpu.codegen.weaving import store_woven, woven_targets
from tilewright.cpu.llvm.builder import Value
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL, I32, I64, computed_as
from tilewright.ir.statements import Assign, Nest
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages import access

# Independent vectors in flight hide the latency of a reduction's chain, and a short body's loop overhead.
MOST_UNROLL = 4
UNROLLED_COST = 32
# In these each step waits for the one before.
LONG_CHAINS = frozenset(("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "erfc"))
# So does a lookup whose position comes from other lookups, as in a search.
LONG_CHASE = 3


def write_nest(nest: Nest, scope: Scope) -> None:
    _NestWriter(nest, scope).write(dataclasses.replace(scope.binding({}), streamed=()), scope.streamed)


class _NestWriter:
    def __init__(self, nest: Nest, scope: Scope) -> None:
        prefetches = [Assign(element, element, nest.order) for element in nest.prefetch]
        self.order, stages = coalesce(nest.order, [*nest.body, *prefetches])
        self.stages, self.prefetch = (
            stages[: len(nest.body)],
            [stage.target for stage in stages[len(nest.body) :]],
        )
        self.expressions = list(dict.fromkeys(expr for stage in self.stages for expr in stage.expressions))
        self.code, self.machine = scope.code, scope.context.machine
        self.combining = [stage for stage in self.stages if stage.kind in ("reduce", "scan")]
        self.over = [v for v in self.order if any(v in stage.over for stage in self.combining)]

    def write(self, scope: Scope, streamed: tuple[Buffer, ...]) -> None:
        if not self.order:
            self._point(scope, {})
            return
        *outer, self.vector = self.order
        varying = [e for e in (*self.expressions, *(s.target for s in self.stages)) if self.vector in e.free]
        self.lanes = self.machine.vector_bytes // max((expr.dtype.itemsize for expr in varying), default=4)
        self.lanes = min(self.lanes, 1 << max(0, sym.most(self.vector.size) - 1).bit_length())
        if any(self.vector in stage.over and not stage.reduces for stage in self.stages):
            self.lanes = 1
        cost = ex.cost([stage.value for stage in self.stages], self.vector) + sum(
            isinstance(e, ex.Element) for e in varying
        )
        # Half the registers may hold running results.
        most = min(
            UNROLLED_COST / max(cost, 1), self.machine.vector_registers / max(2 * len(self.combining), 1)
        )
        self.unroll = next(u for u in (MOST_UNROLL, 2, 1) if u == 1 or (self.lanes > 1 and u <= most))

        self.interleaved = self.unroll < MOST_UNROLL and self._is_one_long_chain(varying)
        if self.interleaved:
            self.unroll = MOST_UNROLL

        inner = [variable for variable in outer if variable in self.over]
        with self._loops(
            scope, [variable for variable in outer if variable not in inner], {self.vector, *inner}
        ) as row:
            if self.vector in self.over and self.lanes > 1 and self._gathers_ragged_rows():
                with self.code.either(row.integer(self.vector.size) <= RowTotal.PLAIN) as (short, long):
                    with short:
                        self._down_lanes([row.binding({})], [*inner, self.vector])
                    with long:
                        self._along_lanes(row.binding({}), inner)
            elif self.vector in self.over and self.lanes > 1:
                self._along_lanes(row, inner)
            elif self.vector in self.over:
                self._down_lanes([row], [*inner, self.vector])
            else:
                for version in self._versions(row, streamed):
                    for spans in self._spans(version, 0, self.vector.size):
                        self._down_lanes([version.across(span) for span in spans], inner)

    def _is_one_long_chain(self, varying: list[ex.Expr]) -> bool:
        """Whether to take several vectors as one, so that their steps alternate.

        A core can't look far enough ahead to overlap such chains by itself.
        """
        operators = {expr.operator for expr in varying if isinstance(expr, ex.Apply)}
        plain = all(e.step(self.vector) == 1 for e in varying if isinstance(e, ex.Element))
        lookups = [e for e in varying if isinstance(e, ex.Element) and e.children]
        is_chase = any(
            sum(part in lookups for part in ex.walk([last])) >= LONG_CHASE for last in lookups[-1:]
        )
        is_long = is_chase or (plain and not operators.isdisjoint(LONG_CHAINS))
        return is_long and self.lanes > 1 and not self.combining

    def _gathers_ragged_rows(self) -> bool:
        """Whether a short row is quicker a point at a time: vectors would only add branches to mispredict."""
        is_ragged = any(variable.from_data for variable in sym.free(self.vector.size))
        is_cheap = self.unroll > 1 and self.over == [self.vector]
        gathers = (e for e in self.expressions if isinstance(e, ex.Element) and e.step(self.vector) is None)
        return is_ragged and is_cheap and any(e.children for e in gathers)

    def _versions(self, row: Scope, streamed: tuple[Buffer, ...]) -> Iterator[Scope]:
        """Streaming stores need a large target whose rows start a cache line, which only a run may tell."""
        line, code = self.machine.alignment, self.code
        targets = [stage.target for stage in self.stages if stage.target.buffer in streamed]
        excess: list[Int] = []
        guessed: list[Buffer] = []
        for target in targets:
            size, start = target.dtype.itemsize, target.address - self.vector
            span = target.buffer.span
            if not sym.free(span) <= row.known.keys():
                span, guessed = sym.typical(span), [target.buffer]
            if self.vector in sym.free(start) or target.children or self.lanes * size < 8 or self.over:
                excess.append(-1)
            else:
                excess += [
                    span * size - access.bypassing_bytes(self.machine),
                    self.vector.size * size - line,
                ]
                excess += [] if sym.known_divisor(start) * size % line == 0 else [-(start * size % line)]
        streaming = dataclasses.replace(row, streamed=streamed)
        # Two streams at once can be ten times slower, as they push each other out of the write buffers.
        condition: ex.Expr = ex.constant(len(targets) == 1, BOOL)
        for margin in excess:
            condition = ex.apply("bitwise_and", condition, ex.non_negative(margin))
        if isinstance(condition, ex.Constant) and not (condition.value and guessed):
            yield streaming if condition.value else row
            return
        streams = row.value(condition)
        for buffer in guessed:  # It may be small after all, and then it starts anywhere.
            streams &= (row.context.pointer(buffer).to(I64) & (line - 1)).eq(0)
        with code.either(streams) as (large, small):
            with large:
                yield streaming.binding({})
            with small:
                yield row.binding({})

    @contextmanager
    def _loops(self, scope: Scope, variables: Sequence[Var], within: set[Var]) -> Iterator[Scope]:
        with ExitStack() as loops:
            for place, variable in enumerate(variables):
                scope.hoist(self._invariants(), {*variables[place:], *within})
                scope = loops.enter_context(scope.loop(variable))
            scope.hoist(self._invariants(), within)
            yield scope

    def _invariants(self) -> list[ex.Expr]:
        return [
            *self.expressions,
            *(
                stage.target
                for stage in self.stages
                if not stage.reduces and stage.target.free.issuperset(self.order)
            ),
        ]

    def _point(self, scope: Scope, sinks: dict[Assign, Callable[[Value], Value | None]]) -> None:
        """The body for one span. A stage that combines values feeds its sink, and stores what that gives."""
        is_whole = scope.span is not None and scope.span.mask is None and scope.span.lanes > 1
        woven = woven_targets(self.stages, self.vector) if is_whole else []
        loaded: set[ex.Element] = set()
        for stage in self.stages:
            loaded.update(stage.loads)
            value: Value | None = scope.vector(stage.value)
            assert value is not None
            if stage in sinks:
                value = sinks[stage](value)
            elif stage.reducer:
                stored = ex.cast(stage.target, computed_as(stage.target.dtype))
                combined = ex.apply(stage.reducer, stored, ex.cast(stage.value, stored.dtype))
                value = scope.vector(ex.cast(combined, stage.target.dtype))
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

    def _down_lanes(self, scopes: list[Scope], over: list[Var]) -> None:
        """Each lane is an output of its own, so any reduction runs inside, in registers."""
        totals = [{stage: Accumulator(stage, scope) for stage in self.combining} for scope in scopes]
        with ExitStack() as loops:
            inside = scopes
            for place, variable in enumerate(over):
                for scope in inside:
                    scope.hoist(self.expressions, set(over[place:]))
                step = loops.enter_context(self.code.count(0, inside[0].integer(variable.size)))
                inside = [scope.binding({variable: step}) for scope in inside]
            for scope, accumulators in zip(inside, totals, strict=True):
                self._prefetch(scope, scope is inside[0])
                self._point(scope, {stage: accumulator.add for stage, accumulator in accumulators.items()})
        for accumulators in totals:
            for accumulator in accumulators.values():
                accumulator.finish()

    def _along_lanes(self, scope: Scope, over: list[Var]) -> None:
        """The lanes share one output: each keeps a part of it, and they are combined at the end."""
        totals = {stage: RowTotal(stage, scope, self.lanes, self.unroll) for stage in self.combining}
        careful = [total for total in totals.values() if total.is_long]

        def run(row: Scope, start: Int, stop: Int) -> None:
            for spans in self._spans(row, start, stop):
                for slot, span in enumerate(spans):
                    self._prefetch(row.across(span), slot == 0)
                    self._point(
                        row.across(span), {stage: total.sink(slot, span) for stage, total in totals.items()}
                    )
            with self.code.when(row.value(ends_chunk)) if careful else nullcontext():
                for total in careful:
                    total.flush()

        extent, chunk = self.vector.size, RowTotal.RUN * self.unroll * self.lanes
        ends_chunk: ex.Expr = ex.constant(True, BOOL)
        if over and (rows := chunk // sym.round_up(max(1, sym.most(extent)), self.unroll * self.lanes)) > 1:
            # Several short rows make a chunk.
            last = over[-1]
            ends_chunk = ex.non_negative(sym.maximum(last % rows - rows, last - last.size) + 1)
        with self._loops(scope, over, {self.vector}) as row:
            if careful and sym.most(extent) > chunk:
                with row.loop(number := Var("chunk", sym.ceil_divide(extent, chunk))) as part:
                    run(part, number * chunk, sym.minimum(extent, (number + 1) * chunk))
            else:
                run(row, 0, extent)
        for total in totals.values():
            total.finish()

    def _prefetch(self, scope: Scope, first: bool) -> None:
        for element in self.prefetch:
            line = self.machine.alignment // element.dtype.itemsize
            for offset in range(0, self.unroll * self.lanes if first else 0, line):
                scope.prefetch(element.substituted({self.vector: self.vector + offset}))

    def _spans(self, scope: Scope, start: Int, stop: Int) -> Iterator[list[Span]]:
        """Loops from `start`, which is a multiple of their step. Each gives the spans of one step."""
        lanes, code, length = self.lanes, self.code, stop - start
        done: Int = 0
        for count in sorted({self.unroll, 1}, reverse=True):
            step = count * lanes
            divides = _remainders(length, step) == {0}
            whole = length if divides else length // step * step
            if whole != done and sym.most(length) >= step:
                with ExitStack() as loop:
                    first = scope.integer(start + done)
                    if whole - done != step:
                        first = loop.enter_context(code.count(first, scope.integer(start + whole), step))
                    width = step if self.interleaved else lanes
                    yield [Span(self.vector, first + at, width, width) for at in range(0, step, width)]
                done = whole
            if divides:
                return
        first, left = scope.integer(start + done), scope.integer(length - done)
        remainders = _remainders(length, lanes)
        if isinstance(length, int):
            yield [Span(self.vector, first, length % lanes, lanes)]
            return
        with code.when(left > 0):
            # An edge whose width is known needs no mask, which is slow to store on some CPUs.
            if remainders is not None and len(remainders - {0}) == 1:
                yield [Span(self.vector, first, max(remainders), lanes)]
            else:
                yield [Span(self.vector, first, lanes, lanes, code.lane_numbers(I32, lanes) < left.to(I32))]


def _remainders(value: Int, modulus: int) -> set[int] | None:
    """The values that `value % modulus` may take, if that can be told."""
    for atom in sym.atoms(value):
        if isinstance(atom, sym.Minimum) and (factor := sym.terms(value).get((atom,))):
            sides = [_remainders(value + (side - atom) * factor, modulus) for side in (atom.left, atom.right)]
            return None if sides[0] is None or sides[1] is None else sides[0] | sides[1]
    constant = sym.terms(value).get((), 0)
    return {constant % modulus} if sym.known_divisor(value - constant) % modulus == 0 else None

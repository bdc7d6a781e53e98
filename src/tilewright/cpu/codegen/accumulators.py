"""The running results of reductions and scans, kept in registers."""

import functools
from collections.abc import Callable

from tilewright.cpu import elementwise
from tilewright.cpu.codegen.scope import Scope, Span
from tilewright.cpu.llvm.builder import Value
from tilewright.ir.operators import identity
from tilewright.ir.statements import Assign
from tilewright.passes import access


class _Combiner:
    def __init__(self, stage: Assign, scope: Scope) -> None:
        assert stage.reducer is not None
        self.stage, self.scope, self.code, self.reducer = stage, scope, scope.code, stage.reducer

    def neutral(self, lanes: int) -> Value:
        dtype = self.stage.value.dtype
        return self.code.constant(identity(self.reducer, dtype), dtype, lanes)

    def combine(self, left: Value, right: Value) -> Value:
        return elementwise.apply(self.reducer, [left, right], left.dtype, self.scope.context.machine)

    def store(self, total: Value) -> None:
        stage, scope = self.stage, self.scope
        if stage.resume != 0:
            earlier = (scope.integer(stage.resume) > 0).select(
                scope.load(stage.target), self.neutral(total.lanes)
            )
            total = self.combine(earlier, total)
        scope.store(stage.target, total)


class Accumulator(_Combiner):
    """One result for each lane of the scope's span."""

    def __init__(self, stage: Assign, scope: Scope) -> None:
        super().__init__(stage, scope)
        self._total = self.code.variable(self.neutral(scope.span.lanes if scope.span else 1))

    def add(self, value: Value) -> Value | None:
        """A scan gives the value to store at this point."""
        self._total.value = total = self.combine(self._total.value, value)
        return total if self.stage.kind == "scan" else None

    def finish(self) -> None:
        if self.stage.reduces:
            self.store(self._total.value)


class RowTotal(_Combiner):
    """One result, spread over the lanes of `slots` vectors.

    Rounding errors in a float sum grow with its length. So a long one adds only `RUN` terms to a
    lane plainly, and then flushes them into a total whose own errors are tracked and added back.
    """

    RUN = 16

    def __init__(self, stage: Assign, scope: Scope, lanes: int, slots: int) -> None:
        super().__init__(stage, scope)
        self._lanes = lanes
        self._slots = [self.code.variable(self.neutral(lanes)) for _ in range(slots)]
        rounds = self.reducer == "add" and stage.value.dtype.kind == "f"
        terms = access.points(stage.over) / min(access.points(stage.over[-1:]), slots * lanes)
        self.is_long = rounds and terms > 3 * self.RUN
        if self.is_long:
            self._total, self._error = (self.code.variable(self.neutral(lanes)) for _ in range(2))

    def sink(self, slot: int, span: Span) -> Callable[[Value], None]:
        def add(value: Value) -> None:
            if span.mask is not None:
                value = span.mask.select(value, self.neutral(span.lanes))
            elif span.lanes == 1 < self._lanes:
                value = self.neutral(self._lanes).with_lane(0, value)
            elif span.lanes < self._lanes:
                value = value.shuffle(
                    [min(lane, span.lanes) for lane in range(self._lanes)], self.neutral(span.lanes)
                )
            self._slots[slot].value = self.combine(self._slots[slot].value, value)

        return add

    def _gathered(self) -> Value:
        values = [slot.value for slot in self._slots]
        halves = [functools.reduce(self.combine, half) for half in (values[::2], values[1::2]) if half]
        return functools.reduce(self.combine, halves)

    def flush(self) -> None:
        old, part = self._total.value, self._gathered()
        self._total.value = new = old + part
        added = new - old
        self._error.value = self._error.value + ((old - (new - added)) + (part - added))
        for slot in self._slots:
            slot.value = self.neutral(self._lanes)

    def finish(self) -> None:
        if self.is_long:
            # Beside an infinity the error is NaN, and means nothing.
            error = self._error.value
            total = self._total.value + error.eq(error).select(error, 0)
        else:
            total = self._gathered()
        while (half := total.lanes // 2) >= 1:
            total = self.combine(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        self.store(total)

"""The running results of reductions and scans, kept in registers."""

import functools
import math
from collections.abc import Callable

from tilewright.cpu import elementwise
from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.llvm.builder import Value
from tilewright.cpu.maths.floats import multiply_add
from tilewright.cpu.maths.support import is_x86
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.operators import identity
from tilewright.ir.statements import Assign

# Takes a stage's value in a scope. A scan's gives the value to store there.
Sink = Callable[[Scope], Value | None]


class _Combiner:
    """Combines a stage's values into `slots` independent vectors."""

    def __init__(self, stage: Assign, scope: Scope, lanes: int, slots: int) -> None:
        assert stage.reducer is not None
        self.stage, self.scope, self.code, self.reducer = stage, scope, scope.code, stage.reducer
        self.lanes, dtype = lanes, stage.value.dtype
        self.slots = [self.code.variable(self.neutral(lanes)) for _ in range(slots)]
        # x86's own maximum drops NaN. Looking out for one on the side is faster than mending each step.
        extreme = stage.reduces and self.reducer in ("maximum", "minimum") and dtype.kind == "f"
        self._bits = I32 if dtype.itemsize == 4 else I64
        self._met_nan = (
            self.code.variable(self.code.constant(0, self._bits, lanes))
            if extreme and is_x86(scope.context.machine)
            else None
        )

    def neutral(self, lanes: int) -> Value:
        dtype = self.stage.value.dtype
        return self.code.constant(identity(self.reducer, dtype), dtype, lanes)

    def combine(self, left: Value, right: Value) -> Value:
        return elementwise.apply(self.reducer, [left, right], left.dtype, self.scope.context.machine)

    def take(self, slot: int, scope: Scope, term: ex.Expr) -> Value:
        """Absorbs the term in all lanes. Each product in a sum takes one instruction."""
        sums = self.stage.reduces and self.reducer == "add" and term.dtype.kind == "f"
        match term:
            case ex.Apply("multiply", (a, b)) if sums:
                total = self.slots[slot].value
            case ex.Apply("multiply_add", (a, b, ex.Apply("multiply") as other)) if sums:
                total = self.take(slot, scope, other)
            case _:
                return self.absorb(slot, scope.vector(term))
        self.slots[slot].value = total = multiply_add(scope.vector(a), scope.vector(b), total)
        return total

    def absorb(self, slot: int, value: Value) -> Value:
        old = self.slots[slot].value
        if (met_nan := self._met_nan) is None:
            new = self.combine(old, value)
        else:
            new = (value > old if self.reducer == "maximum" else value < old).select(value, old)
            met_nan.value = met_nan.value | -(~value.eq(value)).to(self._bits)
        self.slots[slot].value = new
        return new

    def gathered(self) -> Value:
        values = [slot.value for slot in self.slots]
        halves = [functools.reduce(self.combine, half) for half in (values[::2], values[1::2]) if half]
        total = functools.reduce(self.combine, halves)
        return total if self._met_nan is None else (self._met_nan.value < 0).select(math.nan, total)

    def store(self, total: Value) -> None:
        stage, scope = self.stage, self.scope
        if stage.resume != 0:
            resumes = scope.integer(stage.resume) > 0
            total = self.combine(resumes.select(scope.load(stage.target), self.neutral(total.lanes)), total)
        scope.store(stage.target, total)


class Accumulator(_Combiner):
    """One result for each lane of the scope's span."""

    def __init__(self, stage: Assign, scope: Scope) -> None:
        super().__init__(stage, scope, scope.span.lanes if scope.span else 1, 1)

    def add(self, scope: Scope) -> Value | None:
        total = self.take(0, scope, self.stage.value)
        return total if self.stage.kind == "scan" else None

    def finish(self) -> None:
        if self.stage.reduces:
            self.store(self.gathered())


class RowTotal(_Combiner):
    """One result, spread over all lanes of all slots.

    Rounding errors in a float sum grow with its length. So a long one adds only `RUN` terms to a
    lane plainly, and then flushes them into a total whose own errors are tracked and added back.
    """

    RUN, PLAIN = 16, 48

    def __init__(self, stage: Assign, scope: Scope, lanes: int, slots: int, is_short: bool = False) -> None:
        super().__init__(stage, scope, lanes, slots)
        rounds = self.reducer == "add" and stage.value.dtype.kind == "f"
        *outer, inner = (sym.most(variable.size) for variable in stage.over)
        terms = math.prod(outer) * inner / max(1, min(inner, slots * lanes))
        self.is_long = rounds and terms > self.PLAIN and not is_short
        if self.is_long:
            self._total, self._error = (self.code.variable(self.neutral(lanes)) for _ in range(2))

    def sink(self, slot: int) -> Sink:
        def add(scope: Scope) -> None:
            lanes, mask = (scope.span.lanes, scope.span.mask) if scope.span else (1, None)
            if mask is None and lanes == self.lanes:
                self.take(slot, scope, self.stage.value)
                return
            value, neutral = scope.vector(self.stage.value), self.neutral(lanes)
            if lanes > self.lanes:
                value = self._folded(value, self.lanes)
            elif mask is not None:
                value = mask.select(value, neutral)
            elif lanes == 1:
                value = self.neutral(self.lanes).with_lane(0, value)
            else:
                value = value.shuffle([min(lane, lanes) for lane in range(self.lanes)], neutral)
            self.absorb(slot, value)

        return add

    def flush(self) -> None:
        old, part = self._total.value, self.gathered()
        self._total.value = new = old + part
        added = new - old
        self._error.value = self._error.value + ((old - (new - added)) + (part - added))
        for slot in self.slots:
            slot.value = self.neutral(self.lanes)

    def finish(self) -> None:
        if self.is_long:
            # Beside an infinity the error is NaN, and means nothing.
            error = self._error.value
            total = self._total.value + error.eq(error).select(error, 0)
        else:
            total = self.gathered()
        self.store(self._folded(total, 1))

    def _folded(self, value: Value, lanes: int) -> Value:
        while (half := value.lanes // 2) >= lanes:
            value = self.combine(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
        return value

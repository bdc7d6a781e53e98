"""Generates the values of integers and expressions at one place in a block's code."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tilewright.cpu import elementwise
from tilewright.cpu.codegen.context import Context
from tilewright.cpu.codegen.spans import Span, Stride, load_each
from tilewright.cpu.codegen.usual import Usual, usual_form
from tilewright.cpu.llvm.builder import Function, Value
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I32, I64, U16, U32, U64, DType, computed_as
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.symbolic import Int, Var

# With narrower vectors, a gather instruction is at best as fast as loading each lane, and often far slower.
LEAST_GATHERING_BYTES = 64


@dataclass(frozen=True)
class Scope:
    """Whatever doesn't vary along the span's variable is a scalar. Each value is generated once.

    Whole vectors are stored to `streamed` buffers past the caches.
    """

    context: Context
    streamed: tuple[Buffer, ...] = ()
    span: Span | None = None
    known: dict[Any, Value] = field(default_factory=dict)

    @property
    def code(self) -> Function:
        return self.context.code

    def binding(self, values: dict[Var, Value]) -> Scope:
        return dataclasses.replace(self, known=self.known | values)

    def across(self, span: Span) -> Scope:
        return Scope(self.context, self.streamed, span, dict(self.known))

    @contextmanager
    def loop(self, variable: Var, start: Int = 0, stop: Int | None = None) -> Iterator[Scope]:
        stop = variable.size if stop is None else stop
        if stop - start == 1:
            yield self.binding({variable: self.integer(start)})
            return
        with self.code.count(self.integer(start), self.integer(stop)) as value:
            yield self.binding({variable: value})

    def hoist(self, expressions: Iterable[Expr], inner: set[Var]) -> None:
        """Generates, here, all that doesn't depend on the `inner` variables."""
        for expr in expressions:
            if expr.free.isdisjoint(inner):
                self.value(expr)
            elif isinstance(expr, Element):
                fixed, moving = sym.split(expr.address, inner)
                self._base(expr.buffer, fixed)
                for _, scale in _by_newest_factor(moving):
                    if (
                        isinstance(scale, sym.Sym)
                        and scale.free.isdisjoint(inner)
                        and not ex.lookups_in(scale)
                    ):
                        self.integer(scale)

    def forget(self, element: Element) -> None:
        """Drops every value, integer and address that came from the element, which has been overwritten."""
        for key in [key for key in self.known if element in ex.walk(_sources(key))]:
            del self.known[key]

    def _varies(self, free: frozenset[Var]) -> bool:
        return self.span is not None and self.span.variable in free

    # Integers.

    def integer(self, value: Int, dtype: DType = I64) -> Value:
        """Sums and products wrap harmlessly in any type that the result fits."""
        if isinstance(value, int):
            return self.code.constant(value, dtype)
        if isinstance(value, Var) and not self._varies(value.free):
            return self.known[value].to(dtype)
        if (value, dtype) not in self.known:
            self.known[value, dtype] = (
                self._atom(value, dtype) if isinstance(value, sym.Atom) else self._sum(value, dtype)
            )
        return self.known[value, dtype]

    def _sum(self, value: Int, dtype: DType) -> Value:
        parts = []
        for atom, scale in _by_newest_factor(value):
            part = self.integer(scale if atom is None else atom, dtype)
            parts.append(part if atom is None or scale == 1 else part * self.integer(scale, dtype))
        parts.sort(key=lambda part: part.lanes)
        return sum(parts[1:], parts[0])

    def _atom(self, atom: sym.Atom, dtype: DType) -> Value:
        if isinstance(atom, ex.Lookup):
            return self.value(atom.value).to(dtype)
        if not isinstance(atom, sym.Pair):
            assert self.span is not None
            return self.code.lane_numbers(dtype, self.span.lanes) + self.span.start.to(dtype)
        own = self._narrowest(atom.left, atom.right)
        left, right = self.integer(atom.left, own), self.integer(atom.right, own)
        if isinstance(atom, sym.Minimum):
            return self.code.intrinsic("smin", left, right).to(dtype)
        if not isinstance(atom.right, int):  # An idle lane may hold any divisor.
            right = self.code.intrinsic("smax", right, 1)
        unsigned = U32 if own == I32 else U64
        if sym.bounds(atom.left)[0] >= 0:
            return (left.to(unsigned) // right.to(unsigned)).to(dtype)
        # A negative number's floor is the complement of its complement's quotient.
        sign = left >> (8 * own.itemsize - 1)
        return (((left ^ sign).to(unsigned) // right.to(unsigned)).to(own) ^ sign).to(dtype)

    def _narrowest(self, *values: Int) -> DType:
        vector = any(self._varies(sym.free(value)) for value in values)
        return I32 if vector and all(ex.fits(value, I32) for value in values) else I64

    # Expressions.

    def value(self, expr: Expr) -> Value:
        if expr not in self.known:
            usual = None if self._varies(expr.free) else usual_form(expr)
            self.known[expr] = self._shortcut(expr, usual) if usual else self._compute(expr)
        return self.known[expr]

    def _shortcut(self, expr: Expr, usual: Usual) -> Value:
        result = self.code.variable(self.value(usual.value))
        with self.code.when(~self.value(usual.condition), likely=False):
            result.value = self.binding({})._compute(expr)
        return result.value

    def vector(self, expr: Expr) -> Value:
        """The value in every lane of the span, even if it doesn't vary."""
        return self._spread(expr, self.span.lanes if self.span else 1)

    def _spread(self, expr: Expr, lanes: int) -> Value:
        return (
            self._constant(expr, lanes) if isinstance(expr, ex.Constant) else self.value(expr).spread(lanes)
        )

    def _constant(self, expr: ex.Constant, lanes: int) -> Value:
        if computed_as(expr.dtype) != expr.dtype:
            return self.code.constant(int(expr.value.view(U16)), U16, lanes).view(expr.dtype)
        return self.code.constant(expr.value.item(), expr.dtype, lanes)

    def _compute(self, expr: Expr) -> Value:
        lanes = self.span.lanes if self.span and self._varies(expr.free) else 1
        match expr:
            case ex.Constant():
                return self._constant(expr, 1)
            case ex.Index(value):
                return self.integer(value, expr.dtype)
            case ex.NonNegative(value):
                return self.integer(value, self._narrowest(value)) >= 0
            case ex.Element():
                return self.load(expr)
            case ex.Guarded(value, valid, failure):
                wrong = ~self.value(valid)
                if self.span and self.span.mask is not None and wrong.lanes > 1:
                    wrong &= self.span.mask
                self.context.fail_if(wrong.any(), self.context.number(failure))
                return self._spread(value, lanes)
        assert isinstance(expr, ex.Apply)
        operands = [self._spread(operand, lanes) for operand in expr.operands]
        return elementwise.apply(expr.operator, operands, expr.dtype, self.context.machine)

    # Memory.

    def _base(self, buffer: Buffer, offset: Int) -> Value:
        """It goes on from the address that was hoisted out of its innermost loop, if there is one."""
        if (buffer, offset) not in self.known:
            free = sym.free(offset)
            outer, rest = sym.split(
                offset, [*itertools.islice(filter(free.__contains__, reversed(self.known)), 1)]
            )
            if (start := self.known.get((buffer, outer))) is None or start.lanes > 1:
                start, rest = self.context.pointer(buffer), offset
            self.known[buffer, offset] = start.at(self.integer(rest), buffer.dtype)
        return self.known[buffer, offset]

    def pointer(self, element: Element) -> Value:
        """The address of an element that doesn't vary along the span."""
        return self._base(element.buffer, element.address)

    def _locate(self, element: Element) -> tuple[Value, Stride]:
        """The first lane's address and the stride; or, where there is no one stride, every lane's address."""
        span, address, dtype = self.span, element.address, element.dtype
        if span is None or span.variable not in sym.free(address):
            return self.pointer(element), 0
        fixed, moving = sym.split(address, {span.variable})
        base = self._base(element.buffer, fixed)
        if (step := sym.coefficient(moving, span.variable)) is not None and not ex.lookups_in(step):
            return base.at(span.start * self.integer(step), dtype), self._stride(step)
        if not ex.lookups_in(moving):
            number, lane = (
                Var("vector", sym.ceil_divide(span.variable.size, span.alignment)),
                Var("lane", span.lanes),
            )
            within = sym.substitute(moving, {span.variable: number * span.alignment + lane})
            if (step := sym.coefficient(within, lane)) is not None:
                first = self.binding({number: (span.start.to(U64) // span.alignment).to(I64)}).integer(
                    within - lane * step
                )
                return base.at(first, dtype), self._stride(step)
        return base.at(self.integer(moving, self._narrowest(moving)), dtype), None

    def _stride(self, step: Int) -> Stride:
        return step if isinstance(step, int) else self.integer(step)

    def load(self, element: Element) -> Value:
        assert element.buffer not in self.context.passing, "its values were never stored"
        span, dtype = self.span, element.dtype
        if span is None or not self._varies(element.free):
            return self.pointer(element).load(dtype)
        if self._is_gathered_by_lane(element):
            return load_each(self._lane_addresses(element), dtype)
        place, stride = self._locate(element)
        return span.load(place, stride, dtype, _channel(element, stride))

    def _is_gathered_by_lane(self, element: Element) -> bool:
        is_narrow = self.context.machine.vector_bytes < LEAST_GATHERING_BYTES
        return is_narrow and any(self._varies(lookup.free) for lookup in ex.lookups_in(element.address))

    def _lane_addresses(self, element: Element) -> list[Value]:
        """A lane that is off repeats the first, which is always on."""
        span = self.span
        assert span is not None
        fixed, moving = sym.split(element.address, {span.variable})
        base = self._base(element.buffer, fixed)
        if span.mask is None and all(_is_loaded(each, self.context.passing) for each in element.children):
            # Loading an index by itself is quicker than taking it out of a vector.
            scalars = {key: value for key, value in self.known.items() if isinstance(key, Var)}
            points = (scalars | {span.variable: span.start + lane} for lane in range(span.lanes))
            offsets = [Scope(self.context, known=point).integer(moving) for point in points]
        else:
            vector = self.integer(moving, self._narrowest(moving))
            vector = vector if span.mask is None else span.mask.select(vector, vector.lane(0))
            offsets = [vector.lane(lane).to(I64) for lane in range(span.lanes)]
        return [base.at(offset, element.dtype) for offset in offsets]

    def store(self, element: Element, value: Value) -> None:
        place, stride = self._locate(element)
        if self.span is None or self.span.lanes == 1:
            place.store(value)
            return
        # LLVM would make a masked store of a choice that may keep the old value. AMD's are slow.
        value = value.frozen() if element in self.known else value
        self.span.store(place, stride, value, element.buffer in self.streamed)

    def first_address(self, element: Element) -> Value:
        return self._locate(element)[0]

    def prefetch(self, element: Element) -> None:
        self.first_address(element).prefetch(2)


def _sources(key: Any) -> list[Expr]:
    """The expressions behind what a scope knows: itself, or the lookups of an integer or an address."""
    if isinstance(key, tuple):
        return [lookup.value for part in key if isinstance(part, sym.Sym) for lookup in ex.lookups_in(part)]
    return [key] if isinstance(key, Expr) else []


def _channel(element: Element, stride: Stride) -> int | None:
    """Its fixed place in a contiguous dimension that fills the stride."""
    for entry, size, step in zip(element.index, element.buffer.shape, element.buffer.layout, strict=True):
        if isinstance(entry, int) and step == 1 and stride in (size, -size):
            return entry
    return None


def _is_loaded(position: Expr, passing: frozenset[Buffer]) -> bool:
    if isinstance(position, ex.Apply) and position.operator == "cast":
        return position.operands[0].dtype.kind != "f" and _is_loaded(position.operands[0], passing)
    return isinstance(position, Element) and not position.children and position.buffer not in passing


def _by_newest_factor(value: Int) -> list[tuple[sym.Atom | None, Int]]:
    """The terms, gathered by their newest factor. What multiplies that is constant in its loop."""
    gathered: dict[sym.Atom | None, sym.Terms] = {}
    for monomial, factor in sym.terms(value).items():
        newest = max(monomial, key=_age, default=None)
        rest = list(monomial)
        if newest is not None:
            rest.remove(newest)
        gathered.setdefault(newest, {})[tuple(rest)] = factor
    return [(atom, sym.from_terms(gathered[atom])) for atom in sorted(gathered, key=_age)]


def _age(atom: sym.Atom | None) -> tuple[Any, ...]:
    """Variables of inner loops are made after sizes, and after those of outer loops."""
    return max((variable.order for variable in (() if atom is None else atom.free)), default=())

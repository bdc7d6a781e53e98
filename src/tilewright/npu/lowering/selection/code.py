"""The instructions written so far, and the values that they have left in UB."""

import functools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from tilewright.errors import Location
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Element, Expr, constant
from tilewright.ir.statements import Compound, Loop, Statement
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.isa import Instruction, Operand, Tile, Window, instruction, supports
from tilewright.npu.lowering.residency import Residence
from tilewright.npu.machines import Ascend

Target = TypeVar("Target", bound=Operand)


@dataclass(frozen=True)
class _Known:
    """Where a value is, until one of `buffers` is written."""

    place: Window
    buffers: frozenset[Buffer]


@functools.lru_cache(16384)
def _buffers_in(value: Expr) -> frozenset[Buffer]:
    own = [value.buffer] if isinstance(value, Element) else []
    return frozenset(own).union(*map(_buffers_in, value.children))


class Code:
    """Every tile's width is a multiple of `width` elements, as a conversion needs the same on both sides.

    `written` are the buffers that the block writes.
    """

    def __init__(
        self, machine: Ascend, residents: dict[Buffer, Residence], half: Var, width: int, written: set[Buffer]
    ) -> None:
        self.written = written
        self.machine, self._residents, self._half, self._width = machine, residents, half, width
        self.statements: list[Statement] = []
        self.location: Location | None = None
        self._homes = {b: self._tile(b.name, b.dtype, at.rows, at.columns) for b, at in residents.items()}
        self._known: dict[Expr, _Known] = {}

    def emit(self, name: str, target: Target, *sources: Operand) -> Target:
        self.statements.append(instruction(self.machine, name, target, *sources, location=self.location))
        return target

    @contextmanager
    def inside(self, compound: Compound, written: Collection[Buffer] = ()) -> Iterator[None]:
        """What is written meanwhile becomes the compound's body. `written` is all that this will change."""
        self.forget(written)
        outer, known = self.statements, dict(self._known)
        self.statements = []
        yield
        outer.append(compound.replace(body=tuple(self.statements)))
        self.statements, self._known = outer, known

    @contextmanager
    def over(self, variables: Collection[Var], independent: bool = False) -> Iterator[None]:
        """A loop for each variable, with the first outermost."""
        if not variables:
            yield
            return
        first, *rest = variables
        with (
            self.inside(Loop(first, 0, first.size, (), independent=independent)),
            self.over(rest, independent),
        ):
            yield

    def fresh(self, name: str, dtype: DType, rows: Int, columns: Int) -> Window:
        return self._tile(name, dtype, rows, columns).window(rows, columns)

    def _tile(self, name: str, dtype: DType, rows: Int, columns: Int) -> Tile:
        return Tile.holding(name, "UB", dtype, rows, sym.round_up(max(1, sym.most(columns)), self._width))

    def home(self, element: Element, variables: tuple[Var, ...]) -> Window | None:
        """Where the element lies as `variables` run, if its buffer stays in UB."""
        if element.buffer not in self._homes:
            return None
        place = self._residents[element.buffer].place(element, variables, self._half)
        return self._homes[element.buffer].window(*shape_of(variables), *place)

    def recall(self, value: Expr) -> Window | None:
        return self._known[value].place if value in self._known else None

    def remember(self, value: Expr, place: Window) -> None:
        homes = (b for b, tile in self._homes.items() if place.tile is tile)
        self._known[value] = _Known(place, _buffers_in(value).union(homes))

    def forget(self, buffers: Collection[Buffer] | None = None) -> None:
        """What depends on the buffers, or else everything."""
        kept = self._known.items() if buffers is not None else ()
        self._known = {value: at for value, at in kept if at.buffers.isdisjoint(buffers or ())}

    def move(self, target: Window, source: Window) -> None:
        """Has the last instruction write `target` instead, if it made `source` and is free to."""
        last = self.statements[-1] if self.statements else None
        if isinstance(last, Instruction) and last.target == source and self._may_redirect(last, target):
            self.statements[-1] = last.replace(target=target)
            self._known = {value: at for value, at in self._known.items() if at.place.tile is not source.tile}
        elif source.pitch == target.pitch or source.rows == 1:
            self.emit("copy", target, source)
        elif supports(self.machine, "add_scalar", as_words(source).dtype):
            # Only arithmetic can change the pitch, and adding integer zeros keeps every bit.
            target, source = as_words(target), as_words(source)
            self.emit("add_scalar", target, source, constant(0, source.dtype))
        else:
            with self.over([row := Var("row", source.rows)]):
                target, source = (
                    replace(w, rows=1, offset=w.offset + row * w.pitch) for w in (target, source)
                )
                self.emit("copy", target, source)

    def _may_redirect(self, last: Instruction, target: Window) -> bool:
        assert isinstance(last.target, Window)
        keeps_pitch = last.opcode.spelling not in ("tcvt", "tmov") or last.target.pitch == target.pitch
        overlapping = (
            place for place in last.reads if isinstance(place, Window) and place.tile is target.tile
        )
        in_place = all(last.replace(target=target).may_overwrite(place) for place in overlapping)
        return last.pipe == "V" and last.target.tile not in self._homes.values() and keeps_pitch and in_place


def as_words(window: Window) -> Window:
    return replace(window, dtype=np.dtype(f"i{window.dtype.itemsize}"))


def shape_of(variables: tuple[Var, ...]) -> tuple[Int, Int]:
    """Every vector is one row."""
    rows, columns = (1, 1, *(variable.size for variable in variables))[-2:]
    return rows, columns

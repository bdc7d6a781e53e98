"""A part of a copy: index variables, and the places in global memory and in a tile that they give."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

from tilewright.ir import symbolic as sym
from tilewright.ir.statements import If, Loop, Statement, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.guarding import if_below
from tilewright.npu.isa import Instruction

# Fewer repeats than this are written out.
SHORTEST_LOOP = 5
LOADS_IN_A_TRIP = 32


class MisalignedError(Exception):
    """The copy engine can't do it: each run must be adjacent in memory, and start a block of the tile."""


@dataclass(frozen=True)
class Box:
    """For all values of `axes`, element `address` of a buffer pairs with element `place` of a tile.

    `place` is linear, with constant steps.
    """

    axes: tuple[Var, ...]
    address: Int
    place: Int

    def step(self, axis: Var) -> int:
        return sym.static(sym.coefficient(self.place, axis) or 0)

    def stride(self, axis: Var) -> Int | None:
        """How far the address moves with each step; None unless that is the same all over the box."""
        stride = sym.coefficient(self.address, axis)
        return stride if stride is not None and sym.free(stride).isdisjoint(self.axes) else None

    def corner(self, value: Int) -> Int:
        return sym.substitute(value, dict.fromkeys(self.axes, 0))

    def reindexed(self, axis: Var, value: Int, *new: Int) -> Self:
        """With `value`, which is written in the `new` axes, in place of `axis`."""
        axes = (part for old in self.axes for part in (sym.variables(new) if old is axis else [old]))
        address, place = (sym.substitute(old, {axis: value}) for old in (self.address, self.place))
        return type(self)(tuple(axes), address, place)

    def part(self, axis: Var, start: Int, count: Int, step: int = 1) -> Self:
        (index,) = sym.axes_for(
            [sym.maximum(sym.minimum(count, sym.ceil_divide(sym.most(axis.size), step)), 0)]
        )
        return self.reindexed(axis, start + index * step, index)

    @property
    def is_empty(self) -> bool:
        return any(axis.size == 0 for axis in self.axes)


Copier: TypeAlias = Callable[[Box], list[Statement]]


def repeated(count: Int, body: Callable[[Int], Iterable[Statement]]) -> list[Statement]:
    """Loads that may meet in a tile need a barrier. So each trip has many, far apart, which share one."""
    if isinstance(count, int) and count < SHORTEST_LOOP:
        return [statement for number in range(count) for statement in body(number)]
    piece = Var("piece", count)
    loop, most = Loop(piece, 0, count, tuple(body(piece))), sym.bounds(count)[1]
    inside = [statement for statement in walk(loop.body) if not isinstance(statement, If)]
    only_loads = all(isinstance(statement, Instruction) and statement.pipe == "MTE2" for statement in inside)
    if not only_loads or not 0 < len(inside) < LOADS_IN_A_TRIP or not 0 < most < sym.LARGEST_SIZE:
        return [loop]
    trips = sym.ceil_divide(int(most), LOADS_IN_A_TRIP // len(inside))
    (step,) = sym.axes_for([sym.minimum(trips, count) if trips != 1 else 1])
    places = (step + start for start in range(0, int(most), sym.static(trips)))
    trip = [statement for place in places for statement in if_below(place, count, tuple(body(place)))]
    return [Loop(step, 0, step.size, tuple(trip))] if isinstance(step, Var) else trip


def one_by_one(box: Box, axis: Var, copy: Copier) -> list[Statement]:
    return repeated(axis.size, lambda number: copy(box.reindexed(axis, number)))


def in_chunks(box: Box, axis: Var, size: int, copy: Copier) -> list[Statement]:
    def chunk(number: Int) -> list[Statement]:
        return copy(box.part(axis, number * size, sym.minimum(size, axis.size - number * size)))

    return repeated(sym.ceil_divide(axis.size, size), chunk)

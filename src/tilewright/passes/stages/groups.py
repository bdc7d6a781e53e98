"""Groups of stages that can run tile by tile, and the axes along which they can be cut together."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.interning import remembered
from tilewright.ir.statements import Assign, read_by, written_by
from tilewright.ir.symbolic import Int, Var

# (dimension, slope, offset): an access indexes that dimension with `slope * variable + offset`.
Role: TypeAlias = tuple[int, Int, Int]
# (dimension, reach): accesses index that dimension from the variable up to `reach` beyond it.
Window: TypeAlias = tuple[int, int]

WIDEST_HALO = 64


@remembered
def _roles(index: tuple[Int, ...], variable: Var, among: tuple[Var, ...]) -> frozenset[Role]:
    roles = set()
    for dimension, entry in enumerate(index):
        if sym.free(entry).intersection(among) == {variable}:
            slope = sym.coefficient(entry, variable)
            if slope is not None and (sym.at_most(1, slope) or sym.at_most(slope, -1)):
                roles.add((dimension, slope, entry - slope * variable))
    return frozenset(roles)


def _window(access: Element, variable: Var) -> Window | None:
    for dimension, entry in enumerate(access.index):
        if variable in sym.free(entry):
            low, high = sym.bounds(entry - variable)
            return (dimension, int(high)) if 0 <= low <= high <= WIDEST_HALO else None
    return None


@dataclass(frozen=True, eq=False)
class Axis:
    """One variable of each of several stages, which step together.

    `roles` gives, for each buffer, the ways of indexing it that all those stages agree on. Where a
    buffer has one, different pieces of the axis touch different elements of it.

    A stage that feeds a stencil has a longer variable than the first. Each piece computes that halo for
    itself, into the `overlapping` buffers, which must therefore be local.
    """

    variables: tuple[Var, ...]
    roles: dict[Buffer, frozenset[Role]]
    overlapping: dict[Buffer, Window] = field(default_factory=dict)

    @staticmethod
    def all_of(stage: Assign, in_copies: bool = False) -> list[Axis]:
        """A reduction can be cut along what it reduces, and a scatter only `in_copies` of its target."""
        axes = []
        for variable in stage.over if in_copies else stage.variables if stage.reduces else stage.axes:
            roles: dict[Buffer, frozenset[Role]] = {}
            for access in stage.accesses:
                found = _roles(access.index, variable, stage.variables)
                roles[access.buffer] = roles.get(access.buffer, found) & found
            # No other stage may meet the target within a tile, where it would find only the copy.
            axes.append(Axis((variable,), roles | {stage.target.buffer: frozenset()} if in_copies else roles))
        return axes

    @property
    def size(self) -> Int:
        return self.variables[0].size

    @functools.cached_property
    def typical(self) -> int:
        return max(1, sym.typical(self.size))

    def of(self, stage: Assign) -> Var | None:
        return next((variable for variable in stage.variables if variable in self.variables), None)

    def within(self, stage: Assign) -> Var:
        """Its variable in a stage that it is known to run through."""
        variable = self.of(stage)
        assert variable is not None
        return variable

    def joined(self, other: Axis, links: Iterable[Buffer]) -> Axis | None:
        """Both as one axis, if they cut each of `links` in the same way."""
        if self.size != other.size or not all(self.roles[buffer] & other.roles[buffer] for buffer in links):
            return None
        agreed = {
            buffer: roles & other.roles[buffer]
            for buffer, roles in self.roles.items()
            if buffer in other.roles
        }
        roles = self.roles | other.roles | agreed
        return Axis(self.variables + other.variables, roles, self.overlapping | other.overlapping)

    def fed_by(self, other: Axis, producers: Group, consumers: Group) -> Axis | None:
        """Both as one axis, if the consumers read only a little way ahead of their own place."""
        halo, written = other.size - self.size, producers.writes
        if not isinstance(halo, int) or not 0 < halo <= WIDEST_HALO or written & self.overlapping.keys():
            return None
        if not producers.touches.isdisjoint(consumers.writes) or None in map(other.dimension, written):
            return None
        for stage in consumers.stages:
            variable = self.within(stage)
            for load in (load for load in stage.loads if load.buffer in written):
                window = _window(load, variable)
                if window is None or window[0] != other.dimension(load.buffer):
                    return None
                if window[1] + self.halo(variable) > halo:
                    return None
        windows = {buffer: (other.dimension(buffer) or 0, halo + other.reach(buffer)) for buffer in written}
        roles = self.roles | dict.fromkeys(other.roles, frozenset[Role]())
        return Axis(self.variables + other.variables, roles, self.overlapping | windows)

    def halo(self, variable: Var) -> int:
        """How far beyond a piece of the axis one of its variables runs."""
        return sym.static(variable.size - self.size) if self.overlapping else 0

    def reach(self, buffer: Buffer) -> int:
        """How far beyond a piece of the axis the piece needs a buffer."""
        return self.overlapping[buffer][1] if buffer in self.overlapping else 0

    def dimension(self, buffer: Buffer) -> int | None:
        """The buffer's dimension that simply is this axis, so that a tile of it is all that a tile needs."""
        if buffer in self.overlapping:
            return self.overlapping[buffer][0]
        return next((d for d, slope, offset in self.roles.get(buffer, ()) if (slope, offset) == (1, 0)), None)


@dataclass(frozen=True, eq=False)
class Group:
    """Stages that become one kernel. Each of `axes` runs through all of them."""

    stages: tuple[Assign, ...]
    axes: tuple[Axis, ...]

    @staticmethod
    def of(stage: Assign, in_copies: bool = False) -> Group:
        return Group((stage,), tuple(Axis.all_of(stage, in_copies)))

    @functools.cached_property
    def writes(self) -> set[Buffer]:
        return written_by(self.stages)

    @functools.cached_property
    def touches(self) -> set[Buffer]:
        return self.writes | read_by(self.stages)

    def conflicts(self, other: Group) -> set[Buffer]:
        """The buffers that both touch and either writes."""
        return (self.writes & other.touches) | (self.touches & other.writes)

    def reduces(self, axis: Axis) -> bool:
        return any(axis.of(stage) in stage.over for stage in self.stages)

    def followed_by(self, other: Group, links: set[Buffer], may_overlap: bool = False) -> Group:
        """Both as one group, which keeps the axes that cut all of `links` alike.

        Pieces `may_overlap` only if nothing else touches what this group writes.
        """
        axes, unmatched = [], list(self.axes)
        for theirs in other.axes:
            for ours in unmatched:
                if joined := theirs.joined(ours, links) or (may_overlap and theirs.fed_by(ours, self, other)):
                    axes.append(joined)
                    unmatched.remove(ours)
                    break
        overlapping = {buffer for axis in axes for buffer in axis.overlapping}
        if any(axis.dimension(buffer) is None for axis in axes for buffer in overlapping):
            axes = [axis for axis in axes if not axis.overlapping]
        return Group(self.stages + other.stages, tuple(axes))

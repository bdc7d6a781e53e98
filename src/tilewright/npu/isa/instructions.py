"""Instructions and synchronisation: statements that stand among the shared Let, Check, Loop and If."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import F32
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Int
from tilewright.npu.isa.opcodes import OPCODES, Opcode, Pipe
from tilewright.npu.isa.operands import BLOCK_BYTES, FRACTAL, Operand, Region, Tile, Window, new_window
from tilewright.npu.machines import Ascend

SMALL_SCRATCH_BYTES = 768


@dataclass(frozen=True, eq=False)
class Instruction(Statement):
    """`target = opcode(*sources)`. It does nothing if any window or region is empty.

    `scratch` is working space, of which nothing is known before or after. One that is `chained` takes
    an operand in registers from the vector instruction before it. A drain into UB goes to the vector core
    numbered `half`, and a store into L1 goes to the cube core.
    """

    opcode: Opcode
    target: Operand
    sources: tuple[Operand, ...]
    scratch: Window | None = None
    location: Location | None = None
    chained: bool = False
    half: int = 0

    @property
    def path(self) -> str:
        """The memories of its sources, and then of its target, as in "GM->UB"."""
        places = (place for place in (*self.sources, self.target) if not isinstance(place, ex.Expr))
        return "->".join(place.tile.memory if isinstance(place, Window) else "GM" for place in places)

    @property
    def pipe(self) -> Pipe:
        return self.opcode.pipe

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.target, *self.sources

    @functools.cached_property
    def reads(self) -> tuple[Window | Region, ...]:
        return tuple(source for source in self.sources if not isinstance(source, ex.Expr))

    @functools.cached_property
    def writes(self) -> tuple[Window | Region, ...]:
        return tuple(place for place in (self.target, self.scratch) if isinstance(place, Window | Region))

    @property
    def tiles(self) -> list[Tile]:
        return [place.tile for place in (*self.writes, *self.reads) if isinstance(place, Window)]

    def may_overwrite(self, source: Window) -> bool:
        """Whether the target may lie exactly where this source does. Any other overlap is a fault."""
        target = self.target
        return (
            self.opcode.in_place
            and isinstance(target, Window)
            and (target.shape, target.offset, target.pitch) == (source.shape, source.offset, source.pitch)
            and target.dtype.itemsize == source.dtype.itemsize
        )

    @property
    def integers(self) -> tuple[Int, ...]:
        return tuple(integer for place in (*self.writes, *self.reads) for integer in place.integers)

    @property
    def values(self) -> tuple[ex.Expr, ...]:
        looked_up = (lookup.value for integer in self.integers for lookup in ex.lookups_in(integer))
        return *(source for source in self.sources if isinstance(source, ex.Expr)), *looked_up

    def with_operands(self, change: Callable[[Operand], Operand]) -> Self:
        scratch = self.scratch and change(self.scratch)
        sources = tuple(map(change, self.sources))
        return self.replace(target=change(self.target), sources=sources, scratch=scratch)

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        return self.with_operands(
            lambda o: rewriter(o) if isinstance(o, ex.Expr) else o.with_integers(rewriter.integer)
        )

    def with_tiles(self, change: Callable[[Tile], Tile]) -> Self:
        return self.with_operands(lambda o: replace(o, tile=change(o.tile)) if isinstance(o, Window) else o)


def instruction(
    machine: Ascend, name: str, target: Operand, *sources: Operand, location: Location | None = None
) -> Instruction:
    """An instruction, with a fresh tile for any working space that it needs on this machine."""
    opcode = OPCODES[name]
    # Without working space, iota would run on the scalar pipe.
    needs_scratch = opcode.scratch and (machine.processor == "a3" or name == "iota")
    scratch = _scratch(opcode, target, sources[0]) if needs_scratch else None
    return Instruction(opcode, target, sources, scratch, location)


def _scratch(opcode: Opcode, target: Operand, source: Operand) -> Window:
    if opcode.scratch == "small":
        return new_window("scratch", F32, 1, SMALL_SCRATCH_BYTES // F32.itemsize)
    like = target if opcode.scratch == "target" else source
    assert isinstance(like, Window)
    if opcode.scratch == "source":
        return new_window("scratch", like.dtype, *like.shape)
    rows, columns = map(sym.most, like.shape)
    width = like.pitch if rows > 1 else columns
    if opcode.scratch == "target":
        return Tile.holding("scratch", "UB", like.dtype, rows, width).window(*like.shape)
    turned = sym.round_up(rows, max(FRACTAL, BLOCK_BYTES // like.dtype.itemsize)) * columns
    return Tile.holding("scratch", "UB", like.dtype, 1, max(turned, rows * width)).window()


def supports(machine: Ascend, name: str, dtype: object) -> bool:
    return name in OPCODES and dtype in OPCODES[name].types[machine.processor]


@dataclass(frozen=True, eq=False)
class Flag(Statement):
    """One bit, by which the `target` pipe waits for what the `source` pipe was given before it was set."""

    source: Pipe
    target: Pipe
    number: int


class SetFlag(Flag):
    pass


class WaitFlag(Flag):
    pass


@dataclass(frozen=True, eq=False)
class Barrier(Statement):
    """What `pipe` was given before ends before what it is given next starts. None stands for all pipes."""

    pipe: Pipe | None = None


@dataclass(frozen=True, eq=False)
class Signal(Statement):
    """Counts `channel` up on the other side of a mixed routine, once `pipe` has done its earlier work."""

    channel: int
    pipe: Pipe


@dataclass(frozen=True, eq=False)
class Await(Statement):
    """Holds back all that follows until `channel` is positive, and counts it down.

    Each vector core takes its own copy of the cube core's signal. The cube core takes one from each of them.
    """

    channel: int

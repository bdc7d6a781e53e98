"""One instruction as PTO."""

import contextlib
import functools
from collections.abc import Collection, Sequence

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Expr
from tilewright.npu.isa import BLOCK_BYTES, Instruction, Operand, Region, Register, Window
from tilewright.npu.machines import Ascend
from tilewright.npu.pto.places import Places, Typed, room_for
from tilewright.npu.pto.scalars import Scalars
from tilewright.npu.pto.text import pointer_type, scalar_type, stored_type


class Instructions:
    def __init__(self, scalars: Scalars, machine: Ascend, bypassed: Collection[Buffer]) -> None:
        self._scalars, self._text, self._bypassed = scalars, scalars.text, bypassed
        self._machine, self._places = machine, Places(scalars, machine)

    def write(self, instruction: Instruction) -> None:
        if instruction.pipe == "S":
            self._scalar_access(instruction.target, *instruction.sources)
            return
        sizes = dict.fromkeys(
            size for place in (*instruction.reads, *instruction.writes) for size in place.shape
        )
        if any(sym.bounds(size)[1] <= 0 for size in sizes):
            return
        # Hardware doesn't promise that an instruction on nothing does nothing.
        doubtful = [size for size in sizes if sym.bounds(size)[0] <= 0 and not sym.at_most(1, size)]
        with contextlib.ExitStack() as guards:
            if doubtful:
                least = self._scalars.integer(functools.reduce(sym.Minimum, doubtful))
                any_work = self._scalars.arith("cmpi sgt,", "index", least, self._scalars.integer(0))
                guards.enter_context(self._text.region(f"scf.if {any_work} {{"))
            self._tile_operation(instruction)

    def _tile_operation(self, instruction: Instruction) -> None:
        opcode, cut = instruction.opcode, _cut_by_corner(instruction)
        target, *sources = (
            self._places.whole(cut) if cut and operand is cut else self._operand(instruction, operand, form)
            for operand, form in zip(instruction.operands, opcode.shapes, strict=True)
        )
        spelling, trailer = opcode.spelling, self._cache_hint(instruction)
        if cut:
            spelling, corner = "tinsert" if cut is instruction.target else "textract", cut.offset // cut.pitch
            sources += [Typed(self._scalars.integer(n), "index") for n in (corner, cut.offset % cut.pitch)]
        if instruction.path == "L0C->UB":
            trailer = f" {{accToVecMode = #pto.acc_to_vec_mode<single_mode_vec{instruction.half}>}}"
        if instruction.scratch:
            sources.append(self._places.tile(instruction.scratch))
        attributes = opcode.attributes or self._conversion(instruction)
        operands = f"ins({_listed(sources, attributes)}) outs({_listed([target])})"
        self._text.line(f"pto.{spelling} {operands}{trailer}")

    def _operand(self, instruction: Instruction, operand: Operand, form: str) -> Typed:
        if isinstance(operand, Expr):
            return Typed(self._scalars(operand), scalar_type(operand.dtype))
        if isinstance(operand, Region):
            transposed = any(tile.transposed for tile in instruction.tiles)
            return self._places.view(operand, transposed, operand is instruction.target)
        room = _common_room(instruction) if instruction.opcode.spelling in ("tcvt", "tmov") else None
        return self._places.tile(operand, form == "1r", room)

    def _conversion(self, instruction: Instruction) -> str:
        if instruction.opcode.name != "convert":
            return ""
        source, target = (dtypes.is_float(o.dtype) for o in (instruction.sources[0], instruction.target))
        if source and not target:
            return "rmode = #pto<round_mode TRUNC>"
        return "rmode = #pto<round_mode RINT>, satmode = #pto<saturation_mode OFF>"

    def _cache_hint(self, instruction: Instruction) -> str:
        if not any(isinstance(o, Region) and o.buffer in self._bypassed for o in instruction.operands):
            return ""
        if instruction.pipe == "MTE2":
            return " {cache_policy = #pto.load_cache_policy<l2_bypass>}"
        return " {l2_hint = #pto.store_l2_hint<not_alloc_clean>}" if self._machine.stores_can_bypass else ""

    def _scalar_access(self, target: Operand, source: Operand) -> None:
        scalars, text, kind = self._scalars, self._text, stored_type(target.dtype)
        if isinstance(target, Register) and isinstance(source, Region):
            scalars.names[target] = scalars.load(source.buffer, source.offset)
        elif isinstance(target, Register) and isinstance(source, Window):
            value = text.effect(f"pto.tgetval ins({_listed(self._cell(source))}) outs : {kind}")
            scalars.names[target] = scalars.from_memory(value, target.dtype)
        elif isinstance(target, Region) and isinstance(source, Expr):
            place = f"{scalars.pointer(target.buffer, writes=True)}[{scalars.integer(target.offset)}]"
            pointer = pointer_type(target.dtype)
            text.line(f"pto.store {scalars.to_memory(source)}, {place} : {pointer}, index, {kind}")
        else:
            assert isinstance(target, Window) and isinstance(source, Expr)
            tile, index = self._cell(target)
            stored = Typed(scalars.to_memory(source), kind)
            text.line(f"pto.tsetval ins({_listed([index, stored])}) outs({_listed([tile])})")

    def _cell(self, window: Window) -> tuple[Typed, Typed]:
        if window.dtype.kind == "u":
            window = window.as_type(np.dtype(f"i{window.dtype.itemsize}"))
        return self._places.whole(window), Typed(self._scalars.integer(window.offset), "index")


def _common_room(instruction: Instruction) -> tuple[int, int]:
    """A conversion's or a copy's two windows must be declared with one shape, whatever their pitches."""
    windows = [operand for operand in instruction.operands if isinstance(operand, Window)]
    block = BLOCK_BYTES // min(window.dtype.itemsize for window in windows)
    rows, columns = min(room_for(window, block) for window in windows)
    return rows, columns if rows == 1 else min(columns, *(window.pitch for window in windows))


def _cut_by_corner(instruction: Instruction) -> Window | None:
    """A copy between on-chip memories takes all of the cube's tile, and the corner of the window in it."""
    if instruction.pipe not in ("MTE1", "MTE3", "FIX") or "GM" in instruction.path:
        return None
    window = instruction.target if instruction.pipe == "MTE3" else instruction.sources[0]
    return window if isinstance(window, Window) else None


def _listed(operands: Sequence[Typed], attributes: str = "") -> str:
    names, types = (", ".join(part) for part in zip(*operands, strict=True))
    return f"{names} {{{attributes}}} : {types}" if attributes else f"{names} : {types}"

"""Fits a linear box to the fields of a chip's copy instruction. What doesn't fit becomes a loop of copies."""

import itertools
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tilewright.errors import Location
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.copies.boxes import Box, MisalignedError, in_chunks, one_by_one
from tilewright.npu.isa import BLOCK_BYTES, Region, Tile, Window, instruction
from tilewright.npu.machines import Ascend

Direction: TypeAlias = Literal["load", "store"]


@dataclass(frozen=True)
class Engine:
    """Copies between `buffer` and `tile`. If the buffer `is_changing`, it reads only what it must."""

    direction: Direction
    buffer: Buffer
    tile: Tile
    machine: Ascend
    location: Location | None
    is_changing: bool = False

    @property
    def block(self) -> int:
        return BLOCK_BYTES // self.buffer.dtype.itemsize

    def __call__(self, box: Box) -> list[Statement]:
        box, limits = _merged(box), self.machine.copies
        run = next((axis for axis in box.axes if box.step(axis) == 1), None)
        starts = box.place if run is None else sym.substitute(box.place, {run: 0})
        if sym.known_divisor(starts) % self.block or (run is not None and box.stride(run) != 1):
            raise MisalignedError
        longest_run = limits.run_bytes // BLOCK_BYTES * self.block
        if run is not None and sym.most(run.size) > longest_run:
            return in_chunks(box, run, longest_run, self)
        rows = self._rows(box, run)
        if left_over := [axis for axis in box.axes if axis is not run and axis not in rows]:
            return one_by_one(box, left_over[0], self)
        for axis, most in zip(rows[::-1], (limits.runs, limits.loop_count, limits.loop_count), strict=False):
            if sym.most(axis.size) > most:
                return in_chunks(box, axis, most, self)
        return [self._instruction(box, rows, 1 if run is None else run.size)]

    def _rows(self, box: Box, run: Var | None) -> list[Var]:
        """The most rows that one copy can take, outermost first. They are evenly spaced in the tile."""
        limits, itemsize = self.machine.copies, self.buffer.dtype.itemsize
        shortest = 1 if run is None else int(sym.bounds(run.size)[0])
        forward = [axis for axis in box.axes if axis is not run and sym.at_most(0, _stride(box, axis))]
        choices: list[list[Var]] = [[]]
        for inner in forward:
            if (box.step(inner) - shortest) // self.block <= limits.gap_blocks:
                choices.append(chain := [inner])
                for outer in sorted(forward, key=box.step):
                    is_next = outer not in chain and box.step(outer) == box.step(chain[0]) * chain[0].size
                    has_field = len(chain) + 1 < limits.dimensions
                    if is_next and has_field and box.step(outer) * itemsize <= limits.loop_stride_bytes:
                        chain.insert(0, outer)
        return max(
            choices, key=lambda chain: (sym.product(sym.typical(axis.size) for axis in chain), len(chain))
        )

    def _instruction(self, box: Box, rows: list[Var], columns: Int) -> Statement:
        counts, strides = [axis.size for axis in rows], [_stride(box, axis) for axis in rows]
        region = Region(
            self.buffer, box.corner(box.address), (*(counts or [1]), columns), (*(strides or [0]), 1)
        )
        pitch = box.step(rows[-1]) if rows else sym.round_up(max(sym.most(columns), 1), self.block)
        window = Window(
            self.tile, sym.product(counts), columns, box.corner(box.place), pitch, self.buffer.dtype
        )
        ends = (window, region) if self.direction == "load" else (region, window)
        return instruction(self.machine, self.direction, *ends, location=self.location)


def _stride(box: Box, axis: Var) -> Int:
    stride = box.stride(axis)
    assert stride is not None, "the engine takes only linear pieces"
    return stride


def _merged(box: Box) -> Box:
    """Two axes of rows that follow on from each other on both sides are one."""
    for outer, inner in itertools.permutations(box.axes, 2):
        follows = box.step(inner) != 1 and box.step(outer) == box.step(inner) * inner.size
        if follows and box.stride(outer) == _stride(box, inner) * inner.size:
            both = Var(inner.name, outer.size * inner.size)
            return _merged(box.reindexed(outer, 0).reindexed(inner, both, both))
    return box

"""A schedule's tile as Triton has it: padded to powers of two, with its locals in registers if they fit."""

import math
from collections.abc import Iterable

import numpy as np

from tilewright.cuda import factors
from tilewright.cuda.sizes import CHUNK, LARGEST_TILE
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.kernels.costs import Amount, Tilings


def _padded(size: Amount) -> Amount:
    return np.exp2(np.ceil(np.log2(np.maximum(size, 1))))


class Tile:
    """`locals` gives the elements of each that a register would have."""

    def __init__(self, tilings: Tilings, is_fast: bool) -> None:
        self.tilings, self._is_fast, schedule = tilings, is_fast, tilings.schedule
        self.stages, self.stream = schedule.group.stages, schedule.stream
        self.contractions = [stage for stage in self.stages if stage.kind == "contract"]
        self._lanes = {v: _padded(float(sym.most(v.size))) for stage in self.stages for v in stage.variables}
        for axis, size in tilings.sizes.items():
            stays_whole = (size >= axis.typical) & (axis in schedule.grid and schedule.group.reduces(axis))
            lanes = np.where(stays_whole, self._lanes[axis.variables[0]], _padded(size))
            self._lanes |= dict.fromkeys(axis.variables, lanes)
        writers = (stage for stage in self.stages if stage.target.buffer in schedule.locals)
        self.locals = {stage.target.buffer: self._local_points(stage) for stage in writers}

    def room(self, variables: Iterable[Var]) -> Amount:
        """The most points that there can be, which may be many more than is likely."""
        return math.prod(self._lanes.get(variable, 1) for variable in variables)

    def points(self, variables: Iterable[Var]) -> Amount:
        """The likely number, with the lanes that padding wastes."""
        extents = (self.tilings.extent(variable) for variable in variables if variable in self._lanes)
        return math.prod(np.where(extent > CHUNK, extent, _padded(extent)) for extent in extents)

    def is_held(self, buffer: Buffer) -> Amount:
        return np.asarray(self.locals.get(buffer, math.inf) <= LARGEST_TILE)

    def passes(self, contraction: Assign) -> int:
        return factors.passes(contraction, self._is_fast)

    def _local_points(self, writer: Assign) -> Amount:
        is_streamed = self.tilings.is_streamed(writer.target.free)
        # Each step would write a slice of it, which registers don't allow.
        outlives_step = self.stream and is_streamed and writer.target.buffer not in self.stream.private
        return math.inf if outlives_step else self.room(writer.target.free)

"""Random instruction programs on virtual tiles: nested loops, branches, scalar reads and reused memory."""

import random

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32
from tilewright.ir.statements import If, Let, Loop
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import Region, Register, Routine, instruction, new_window

ROWS, COLUMNS, TILES, MOST_TRIPS = 2, 16, 5, 3
SIZE = ROWS * COLUMNS


class Generator:
    """Each tile of the grid has its own part of each parameter. All share the scratch buffer."""

    def __init__(self, seed, machine):
        self.random, self.machine = random.Random(seed), machine
        self.buffers = [Buffer(name, "parameter", F32, (TILES * MOST_TRIPS * SIZE,), (1,)) for name in "abcd"]
        self.scratch = Buffer("scratch", "local", F32, (SIZE,), (1,))
        self.first, self.stop = Var("first", TILES + 1), Var("stop", TILES + 1)
        self.tile = Var("t", TILES)

    def routine(self):
        pinned = self.new()
        start = (
            self.emit("fill", pinned, ex.constant(1, F32)),
            self.emit("store", self.whole(self.scratch), pinned),
        )
        values = [pinned]
        body = self.body(values, [self.tile], self.random.randint(4, 14))
        body += (self.emit("store", self.region(self.buffers[-1], []), values[-1]),)
        tiles = Loop(self.tile, self.first, self.stop, body, independent=True)
        parameters, vector = tuple(self.buffers), (*start, tiles)
        return Routine(
            "random", parameters, (), self.first, self.stop, vector=vector, scratch=(self.scratch,)
        )

    def arrays(self):
        values = np.random.default_rng(0).integers(-4, 5, (len(self.buffers), TILES * MOST_TRIPS * SIZE))
        return list(values.astype(F32))

    def new(self):
        return new_window("v", F32, ROWS, COLUMNS)

    def emit(self, name, *operands):
        return instruction(self.machine, name, *operands)

    def whole(self, buffer, offset=0):
        return Region(buffer, offset, (ROWS, COLUMNS), (COLUMNS, 1))

    def region(self, buffer, counters):
        if buffer is self.scratch:
            return self.whole(buffer)
        return self.whole(buffer, (self.tile * MOST_TRIPS + self.random.choice([0, *counters[1:]])) * SIZE)

    def body(self, values, counters, length):
        return tuple(statement for _ in range(length) for statement in self.step(values, counters, length))

    def step(self, values, counters, length):
        choose = self.random.choice
        kinds = ["load"] * 4 + ["compute"] * 4 + ["store"] * 2 + ["update", "scalar", "invariant"]
        kind = choose(kinds + ["loop", "loop", "branch"] * (length > 2))
        a, b, result = choose(values[-3:]), choose(values), self.new()
        match kind:
            case "store":
                return [
                    self.emit("store", self.region(choose([*self.buffers[2:], self.scratch]), counters), a)
                ]
            case "update":
                return [self.emit("subtract", b, b, a)]
            case "loop":
                trips = choose([2, MOST_TRIPS, self.tile % (MOST_TRIPS + 1)])
                counter = Var("k", trips)
                inner = self.body(list(values), [*counters, counter], self.random.randint(2, length // 2 + 1))
                return [Loop(counter, 0, trips, inner)]
            case "branch":
                parity, inner = Var("parity", 2), self.body(list(values), counters, length // 2 + 1)
                return [Let(parity, ex.index(choose(counters) % 2)), If(ex.non_negative(parity - 1), inner)]
        values.append(result)
        match kind:
            case "load":
                return [
                    self.emit(
                        "load", result, self.region(choose([*self.buffers[:3], self.scratch]), counters)
                    )
                ]
            case "invariant":
                return [self.emit("load", result, self.whole(self.buffers[0]))]
            case "scalar":
                number = Register.fresh(F32)
                return [
                    self.emit("read", number, a.cell(1, 3)),
                    self.emit("add_scalar", result, b, number),
                    *[self.emit("write", result.cell(0, 1), number)] * choose([0, 1]),
                ]
        return [self.emit(choose(["add", "subtract", "maximum"]), result, a, b)]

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
ELEMENTS = TILES * 256


class Generator:
    """Each tile of the grid has its own part of each parameter. All share the scratch buffer."""

    def __init__(self, seed, machine):
        self.random, self.machine = random.Random(seed), machine
        self.buffers = [Buffer(name, "parameter", F32, (ELEMENTS,), (1,)) for name in "abcd"]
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
        values = np.random.default_rng(0).integers(-4, 5, (len(self.buffers), ELEMENTS))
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

    def test(self):
        """A condition on memory that the routine changes."""
        element = ex.Element(self.scratch, (self.random.randrange(SIZE),))
        return ex.apply("less", element, ex.constant(2, F32))

    def loop(self, values, counters, length):
        trips = self.random.choice([1, 2, MOST_TRIPS, self.tile % (MOST_TRIPS + 1)])
        counters = [*counters, counter := Var("k", trips)]
        if self.random.random() < 0.2:
            body = (self.loop(values, counters, length // 2),)
        else:
            body = self.body(list(values), counters, self.random.randint(2, length // 2 + 2))
        return Loop(counter, 0, trips, body, proceed=self.test() if self.random.random() < 0.2 else None)

    def step(self, values, counters, length):
        choose = self.random.choice
        kinds = ["load"] * 4 + ["compute"] * 4 + ["store"] * 2 + ["update", "scalar", "invariant"]
        kind = choose(kinds + ["loop", "loop", "branch"] * (length > 3))
        a, b, result = choose(values[-3:]), choose(values), self.new()
        match kind:
            case "store":
                return [
                    self.emit("store", self.region(choose([*self.buffers[2:], self.scratch]), counters), a)
                ]
            case "update":
                return [self.emit("subtract", b, b, a)]
            case "loop":
                return [self.loop(values, counters, length)]
            case "branch":
                parity, inner = Var("parity", 2), self.body(list(values), counters, length // 2 + 1)
                condition = choose([ex.non_negative(parity - 1)] * 2 + [self.test()])
                return [Let(parity, ex.index(choose(counters) % 2)), If(condition, inner)]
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


class CubeGenerator(Generator):
    """Sums of products, in loops over steps of L1 and of L0 whose trips may be known only at run time."""

    SIDE = 16

    def routine(self):
        body = [statement for _ in range(self.random.randint(1, 2)) for statement in self.product()]
        tiles = Loop(self.tile, self.first, self.stop, tuple(body), independent=True)
        return Routine("random", tuple(self.buffers), (), self.first, self.stop, cube=(tiles,))

    def square(self, memory, columns=SIDE):
        return new_window(memory, F32, self.SIDE, columns, memory)

    def counter(self, name):
        return Var(name, self.random.choice([1, 2, 3, self.tile % 3 + 1]))

    def product(self):
        far, near, sums = self.counter("far"), self.counter("near"), self.square("L0C")
        loads, extracts = [], []
        for buffer, memory in zip(self.buffers, ("L0A", "L0B"), strict=False):
            held, offset = self.square("L1", 3 * self.SIDE), self.random.choice([0, far, far + self.tile])
            loads.append(self.emit("load", held, Region(buffer, offset, held.shape, (20, 1))))
            part = held.tile.window(self.SIDE, self.SIDE, 0, near * self.SIDE)
            extracts.append(self.emit("extract", self.square(memory), part))
        factors = [extract.target for extract in extracts]
        first = If(ex.non_negative(-far - near), (self.emit("matmul", sums, *factors),))
        later = If(ex.non_negative(far + near - 1), (self.emit("matmul_add", sums, sums, *factors),))
        steps = Loop(far, 0, far.size, (*loads, Loop(near, 0, near.size, (*extracts, first, later))))
        result = Region(
            self.random.choice(self.buffers[2:]), self.tile * self.SIDE**2, sums.shape, (self.SIDE, 1)
        )
        return [steps, self.emit("drain", result, sums)]

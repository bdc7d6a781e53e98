"""Small block-level programs, with hand-written native code, for testing the execute level on its own."""

import ctypes
import dataclasses
import functools
import random

import numpy as np

from tilewright.cpu import machines
from tilewright.cpu.llvm.builder import POINTER
from tilewright.cpu.routines.unit import routine
from tilewright.cpu.runtime.executable import BlockCode, Executable
from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I64
from tilewright.ir.levels import Block, BlockProgram, Call, Signature
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.tasks.schedule import schedule

SIZE = 1000
MACHINE = dataclasses.replace(machines.host(), cores=4)
FAILURES = [ex.Failure(error, "negative", Location("user.py", 7)) for error in ("IndexError", "ValueError")]

_routines = {}


def vector(space, name="v", data=None):
    return Buffer(name, space, I64, (SIZE,), data=data)


@functools.cache
def adder(tile, shift=0, count=SIZE):
    """`out[i] = a[i] + b[i + shift]` for `i < count`.

    Its native code goes by way of scratch, and fails with status k where `a[i]` is -k.
    """
    a, b, out = (vector("parameter", name) for name in ("a", "b", "out"))
    t = Var("t", sym.ceil_divide(count, tile))
    i = Var("i", sym.minimum(tile, count - tile * t))
    staged = Buffer("staged", "local", I64, (tile,))
    at = tile * t + i
    total = ex.apply("add", ex.Element(a, (at,)), ex.Element(b, (at + shift,)))
    body = (
        Assign(ex.Element(staged, (i,)), total, (i,)),
        Assign(ex.Element(out, (at,)), ex.Element(staged, (i,)), (i,)),
    )
    block = Block("adder", (a, b, out), (t,), body, ((staged, 0),))
    _routines[block] = routine(f"adder_{tile}_{shift}_{count}", functools.partial(_add, tile, shift, count))
    return block


def _add(tile, shift, count, module, name):
    with module.function(name, I64, *[POINTER] * 5, I64, I64) as code:
        a, b, out, scratch, _, first_tile, stop_tile = code.arguments
        with code.count(first_tile, stop_tile) as t:
            start = t * tile
            stop = code.intrinsic("smin", start + tile, count)
            with code.count(start, stop) as i:
                left = a.at(i, I64).load(I64)
                with code.when(left.eq(-1) | left.eq(-2)):
                    code.ret(-left)
                scratch.at(i - start, I64).store(left + b.at(i + shift, I64).load(I64))
            with code.count(start, stop) as i:
                out.at(i, I64).store(scratch.at(i - start, I64).load(I64))
        code.ret(0)


def program(steps, arguments, results, cycles=1e6):
    """Each step is a block followed by its arguments."""
    calls = tuple(Call(block, tuple(buffers), cycles) for block, *buffers in steps)
    return BlockProgram(Signature("handmade", tuple(arguments), tuple(results)), calls)


def random_program(seed, length=30):
    """Has every kind of hazard: buffers are read, overwritten in part and dropped, at several tile sizes."""
    choose = random.Random(seed).choice
    x, y, result = vector("argument", "x"), vector("argument", "y"), vector("result", "result")
    live, steps = [x, y], []
    for _ in range(length):
        a, b = choose(live), choose(live)
        out = choose([None, *(buffer for buffer in live if buffer is not b)])
        if out is None or choose([False, True]):
            out = vector("workspace")
            steps.append((adder(choose([7, 64])), a, b, out))
            live = [x, y, *live[2:][-2:], out]
        else:
            steps.append((adder(*choose([(7,), (100,), (30, 50, 950), (64, 700, 300), (SIZE,)])), a, b, out))
    return program([*steps, (adder(64), live[-1], live[-2], result)], [x, y], [result])


def inputs(count=2):
    return list(np.random.default_rng(0).integers(0, 100, (count, SIZE)))


def load(blocks):
    graph = schedule(blocks, MACHINE)
    code = {call.block: BlockCode([_routines[call.block]], FAILURES) for call in blocks.body}
    return Executable(graph, code, MACHINE)


def run(executable, arguments):
    """Main's status and the one result. The workspace starts as rubbish."""
    result, room = np.full(SIZE, -7), np.full(executable.workspace_bytes + 128, 0xA5, np.uint8)
    workspace = room[-room.ctypes.data % 64 :]
    frame = np.array([array.ctypes.data for array in (*arguments, result, workspace)])
    status = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(executable.address)(frame.ctypes.data)
    assert (workspace[executable.workspace_bytes :] == 0xA5).all()
    return status, result

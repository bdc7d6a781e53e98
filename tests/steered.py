"""Hand-written programs with run-time sizes, loops and branches, at the tensor, tile and block levels."""

import ctypes
import itertools

import numpy as np
from handmade import MACHINE

from tilewright.cpu import codegen
from tilewright.cpu.runtime.executable import BlockCode, Executable
from tilewright.errors import Location
from tilewright.ir import control, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL, I64, U64
from tilewright.ir.fingerprint import fingerprint
from tilewright.ir.formulas import ENDLESS
from tilewright.ir.levels import Block, BlockProgram, Call, Kernel, Signature, TileProgram, calls_in
from tilewright.ir.statements import (
    Allocate,
    Assign,
    Check,
    If,
    Let,
    Loop,
    Nest,
    buffers_of,
    free_variables,
    moved,
    transform,
)
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import IndexMap
from tilewright.passes.tasks.schedule import schedule

HERE = Location("/home/user/model.py", 12)
TILE = 64


def size(name="n"):
    return Var(name, sym.LARGEST_SIZE, hint=1000)


def buffer(name, space, *shape, data=None):
    return Buffer(name, space, I64, shape, sym.dense_strides(shape), data)


def at(buffer, *index):
    return ex.Element(buffer, index)


def plus(value, number):
    return ex.apply("add", value, ex.index(number))


def below(value, number):
    return ex.apply("less", value, ex.index(number))


def fill(target, value, cycles=1000.0):
    """The kernel for `target[i] = value(i)`."""
    (length,) = target.shape
    t = Var("t", sym.ceil_divide(length, TILE))
    i = Var("i", sym.minimum(TILE, length - TILE * t))
    return Kernel((t,), (Assign(at(target, TILE * t + i), value(TILE * t + i), (i,)),), cycles)


def lowered(program):
    """The same program with a call for each kernel."""

    def call(kernel):
        if not isinstance(kernel, Kernel):
            return [kernel]
        arguments, scalars = tuple(buffers_of(kernel.body)), tuple(free_variables([kernel]))
        own = {b: Buffer(b.name, "parameter", b.dtype, b.shape, b.strides) for b in arguments}
        body = transform(
            moved(kernel.body, own), lambda s: [Nest(s.axes, (s,)) if isinstance(s, Assign) else s]
        )
        parts = tuple(own.values()), kernel.grid, body, (), (), scalars
        return [
            Call(
                Block(f"block_{fingerprint(Block('', *parts), MACHINE)}", *parts),
                arguments,
                kernel.cycles,
                scalars,
            )
        ]

    return BlockProgram(program.signature, transform(program.body, call))


def graph():
    """Adds its counter to `x` until that passes `limit`, then sorts it and keeps `limit % 4` positions."""
    n = size()
    x, limit = buffer("x", "argument", n), buffer("limit", "argument")
    loop, branch = tensor.Scope(None), tensor.Scope(None)
    last, step = Var("last", 100), Var("step")

    def scalar(value):
        return tensor.Iota(IndexMap.of((), lambda: [value]))

    with tensor.located(HERE):
        start, go = tensor.Input(x), tensor.Full(True, (), BOOL)
        effects = [
            control.Require(tensor.Map("less", (tensor.Input(limit), scalar(100))), "ValueError", "too far"),
            control.Scalar(tensor.Input(limit), last),
        ]
        with tensor.inside(loop):
            carried = control.Carried((n,), I64), control.Carried((), BOOL)
            grown = tensor.Map("add", (carried[0], tensor.Iota(IndexMap.of((n,), lambda _: [step]))))
            results = grown, tensor.Map("less", (scalar(step), scalar(last)))
        effects.append(control.Loop(loop, (start, go), carried, results, (), step, 1))
        summed, many = control.Result(effects[-1], 0, (n,)), tensor.Map("less", (scalar(3), scalar(n)))
        with tensor.inside(branch):
            kept = control.Carried((n,), I64)
            negated = tensor.Map("negative", (kept,))
        effects.append(control.Branch(branch, (summed,), (kept,), (negated,), (), many))
        keys = tensor.Map("cast", (control.Result(effects[-1], 0, (n,)),), U64)
        order = tensor.Sort(keys, sym.minimum(last % 4, n))
    return tensor.Graph(
        "steered", (x, limit), ((buffer("out", "result", *order.shape), order),), tuple(effects), (n,)
    )


def tile_program():
    """`other = x + 1 + sum(range(0, steps[0], 2))`, and `y = other[: steps[0] + 3]`."""
    n, runs, count, step = size(), Var("runs", 1000), size("count"), Var("step", 1000)
    x, steps = buffer("x", "argument", n), buffer("steps", "argument", 1)
    state, other, length = (
        buffer("state", "workspace", n),
        buffer("other", "result", n),
        buffer("length", "workspace", 1),
    )
    out, cap = (
        buffer("y", "result", sym.minimum(count, n)),
        buffer("cap", "constant", 1, data=np.array([1000])),
    )
    even = ex.non_negative(-(step % 2))
    body = (
        Allocate(state, n),
        fill(state, lambda i: plus(at(x, i), 1)),
        Check(ex.apply("less", at(steps, 0), at(cap, 0)), ex.Failure("ValueError", "too many steps", HERE)),
        Let(runs, at(steps, 0), HERE),
        Loop(step, 0, runs, (If(even, (fill(state, lambda i: plus(at(state, i), step)),)),), None, HERE),
        fill(other, lambda i: at(state, i)),
        fill(length, lambda _: plus(at(steps, 0), 3)),
        Let(count, at(length, 0), HERE),
        Allocate(out, out.shape[0]),
        fill(out, lambda i: at(state, i)),
    )
    return TileProgram(Signature("steered", (x, steps), (out, other), (n,)), body)


def block_program():
    return lowered(tile_program())


def task_graph():
    return schedule(block_program(), MACHINE)


ALL = [graph, tile_program, block_program, task_graph]


def arguments_for(level, n=150, steps=7):
    buffers = level.arguments if isinstance(level, tensor.Graph) else level.signature.arguments
    return [np.random.default_rng(n).integers(0, 100, n), np.full(buffers[1].shape, steps)], [n]


def endless(where):
    """Counts in `counts` for as long as `stop[0]` is 0: in the control program, in one task or in many."""
    counts, stop = buffer("counts", "argument", 8), buffer("stop", "argument", 1)
    t = Var("t", 8 if where == "tasks" else 1)
    count = Assign(at(counts, t), plus(at(counts, t), 1), ())

    def loop(*body):
        return Loop(Var("step"), 0, ENDLESS, body, below(at(stop, 0), 1), HERE)

    body = loop(Kernel((t,), (count,), 10.0)) if where == "control" else Kernel((t,), (loop(count),), 1e6)
    return lowered(TileProgram(Signature("endless", (counts, stop), ()), (body,)))


def load(program):
    blocks = (call.block for call in calls_in(program.body))
    code = {block: BlockCode(codegen.units(block, MACHINE), codegen.failures(block)) for block in blocks}
    return Executable(schedule(program, MACHINE), code, MACHINE)


def run(executable, signature, arguments, sizes=()):
    """Main's status and the results, which are vectors."""
    known = dict(zip(signature.sizes, sizes, strict=True))
    lengths = [sym.substitute(result.shape[0], known) for result in signature.results]
    results = [np.full(n, -7) if isinstance(n, int) else None for n in lengths]
    room = np.full(executable.workspace_bytes + 64, 0xA5, np.uint8)
    arrays = (*arguments, *results, room[-room.ctypes.data % 64 :])
    words = [0 if array is None else array.ctypes.data for array in arrays]
    frame = np.array([*words, *sizes, *(0 for _ in signature.reported)])
    status = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(executable.address)(frame.ctypes.data)
    reported = dict(zip(signature.reported, frame[len(words) + len(sizes) :].tolist(), strict=True))
    for place, slot, length in zip(itertools.count(), frame[len(arguments) :].tolist(), lengths):
        if results[place] is None and status == 0:
            results[place] = np.frombuffer(ctypes.string_at(slot, 8 * sym.substitute(length, reported)), I64)
            ctypes.CDLL(None).free(ctypes.c_void_p(slot))
    return status, results

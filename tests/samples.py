"""One small, hand-written program at each level, between them using every kind of node."""

import numpy as np
from handmade import MACHINE, random_program

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir import tensor
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BF16, BOOL, F32, I64
from tilewright.ir.levels import Block, BlockProgram, Call, Kernel, Signature, TileProgram
from tilewright.ir.statements import Assign, Loop, Nest
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import IndexMap
from tilewright.passes.tasks.schedule import schedule

HERE = Location("/home/user/model.py", 12)


def graph(name="x"):
    x, out = Buffer(name, "argument", F32, (4, 6), (1, 4)), Buffer("out", "result", F32, (4,))
    weight = Buffer("weight", "constant", BF16, (24,), data=np.arange(24).astype(BF16))
    row = Var("row", 4)
    with tensor.located(HERE):
        flat = tensor.Map("cast", (tensor.Input(weight),), F32)
        matrix = tensor.View(flat, IndexMap.of((6, 4), lambda i, j: [4 * i + j]))
        product = tensor.Contract(tensor.Input(x), matrix, (0, 1), (1, 2), (0, 2))
        places = tensor.Iota(IndexMap.of((4,), lambda i: [(i + 1) % 4]))
        checked = tensor.Checked(places, tensor.Full(True, (4,), BOOL), "IndexError", "out of range")
        diagonal = tensor.Gather(product, IndexMap.of((4,), lambda i: (row, i), [row]), (checked,))
        peak = tensor.Reduce("maximum", tensor.Scan("add", product, 1), (0,))
        total = tensor.Map("add", (diagonal, peak))
        result = tensor.Update(total, tensor.Full(-np.inf, (1,), F32), IndexMap.of((1,), lambda _: [2]))
    return tensor.Graph("sample", (x,), ((out, result),), (checked,))


def row_maxima(x, out, names="tikj", location=HERE, scale=2.0):
    """A grid, a body and a local for `out = square(scale * x.max(1))`, with x of 100 by 896."""
    t = Var(names[0], 13)
    i, k, j = Var(names[1], sym.minimum(8, 100 - 8 * t)), Var(names[2], 7), Var(names[3], 128)
    row_max = Buffer("row_max", "local", F32, (8,))
    peak, value = ex.Element(row_max, (i,)), ex.Element(x, (8 * t + i, 128 * k + j))
    scaled = ex.apply("multiply", peak, ex.constant(scale, F32))
    reduction = Assign(peak, value, (i,), "reduce", "maximum", (j,), k, location)
    store = Assign(ex.Element(out, (8 * t + i,)), ex.apply("multiply", scaled, scaled), (i,))
    return (t,), (Loop(k, 0, 7, (reduction,)), store), row_max


def _signature():
    return Signature(
        "sample", (Buffer("x", "argument", F32, (100, 896)),), (Buffer("y", "result", F32, (100,)),)
    )


def tile_program():
    signature = _signature()
    grid, body, _ = row_maxima(*signature.arguments, *signature.results)
    return TileProgram(signature, (Kernel(grid, body, 5000.0, frozenset(grid)),))


def block(name="peaks", **options):
    x, out = Buffer(name, "parameter", F32, (100, 896)), Buffer("out", "parameter", F32, (100,))
    grid, (loop, store), local = row_maxima(x, out, **options)
    nest = Nest(store.axes, (store,), (ex.Element(x, (store.axes[0], 0)),))
    return Block(name, (x, out), grid, (loop, nest), ((local, 0),), (out,))


def block_program(called=None):
    signature = _signature()
    return BlockProgram(
        signature, (Call(called or block(), (*signature.arguments, *signature.results), 1e5),)
    )


def gather_block(location=HERE):
    x, places, out = (Buffer(name, "parameter", I64, (1000,)) for name in ("x", "places", "out"))
    t = Var("t", 1000)
    place = ex.Element(places, (t,))
    valid = ex.apply("less", place, ex.constant(1000, I64))
    checked = ex.Guarded(place, valid, ex.Failure("IndexError", "out of range", location))
    value = ex.apply("where", ex.non_negative(t - 3), ex.Element(x, (ex.Lookup(checked, 1000),)), ex.index(t))
    return Block("gather", (x, places, out), (t,), (Assign(ex.Element(out, (t,)), value, ()),), ())


def gather_program():
    x, places, out = (Buffer("v", space, I64, (1000,)) for space in ("argument", "argument", "result"))
    return BlockProgram(
        Signature("gather", (x, places), (out,)), (Call(gather_block(), (x, places, out), 1e3),)
    )


def task_graph():
    return schedule(random_program(0, length=5), MACHINE)


ALL = [graph, tile_program, block_program, gather_program, task_graph]


def arguments_for(level):
    buffers = level.arguments if isinstance(level, tensor.Graph) else level.signature.arguments
    random = np.random.default_rng(0)
    return [random.integers(0, 100, buffer.shape).astype(buffer.dtype) for buffer in buffers]

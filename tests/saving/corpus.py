"""The functions behind the files in format_1, which every release must run as NumPy runs these.

A file never changes. For a new operator, primitive or step, add a case, and write its file with:

    python -m tests.saving.corpus NAME
"""

import collections
import dataclasses
import math
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import tilewright as tw
from tests.saving import editing
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes, operators, tensor

FOLDER = Path("tests/saving/format_1")
CASES = {}


def case(*calls, **options):
    """Each of `calls` makes fresh arguments, with the keywords last. The file is compiled for the first."""

    def register(function):
        CASES[function.__name__] = SimpleNamespace(function=function, calls=calls, options=options)
        return function

    return register


def ramp(*shape, dtype=np.float32):
    return ((np.arange(np.prod(shape)) * 7 % 11 + 1) / 12).astype(dtype).reshape(shape)


def integers(*shape):
    return (ramp(*shape) * 12).round().astype(np.int32)


# Written apart from the compiler, which may change. The keys are those of positive float32 numbers.
MEANINGS = {
    "cast": lambda x: x.astype(np.int8),
    "erf": np.vectorize(math.erf, [np.float32]),
    "erfc": np.vectorize(math.erfc, [np.float32]),
    "exp_of_non_positive": np.exp,
    "multiply_add": lambda a, b, c: a * b + c,
    "sort_key": lambda x: x.view(np.uint32) | 1 << 31,
}


def applied(name, *operands):
    """Some operators have no NumPy function that traces to them."""
    to = dtypes.I8 if name == "cast" else None
    if hasattr(operands[0], "storage"):
        return Tracer.fresh(tensor.Map(name, tuple(x.node for x in operands), to))
    return (MEANINGS.get(name) or getattr(np, name))(*operands)


ON_FLOATS = """add multiply maximum minimum subtract negative absolute equal not_equal less less_equal floor
    ceil trunc rint copysign signbit divide sqrt exp exp2 expm1 log log2 log10 log1p tanh sin cos tan arcsin
    arccos arctan sinh cosh arcsinh arctanh cbrt arctan2 hypot power erf erfc multiply_add sort_key cast"""
ON_INTEGERS = "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift floor_divide remainder fmod"


@case(lambda: (ramp(8), integers(8), {}))
def elementwise(x, n):
    results = {
        name: applied(name, *(a, a[::-1], a)[: operators.OPERATORS[name].arity])
        for names, a in ((ON_FLOATS, x), (ON_INTEGERS, n))
        for name in names.split()
    }
    results["arccosh"], results["where"] = np.arccosh(1 + x), np.where(n > 5, x, -np.inf)
    results["exp_of_non_positive"] = applied("exp_of_non_positive", -x)
    return results | {dtype.name: n.astype(np.int16).astype(dtype) for dtype in dtypes.SUPPORTED}


WEIGHT = tw.constant(ramp(6, 16))


@case(lambda: (ramp(4, 6), integers(3) % 4, {}), lambda: (ramp(4, 6), integers(3) + 4, {}), tile=(2, 16))
def primitives(x, rows):
    with tw.scope("it's <b>", tile=4):
        y = x @ WEIGHT
    counts = np.zeros(4, np.int32)
    np.add.at(counts, rows, 1)
    bits = np.bitwise_and.reduce(rows), np.bitwise_or.reduce(rows), np.bitwise_xor.reduce(rows)
    reductions = x.sum(0), x.prod(1), x.max(), x.min(), *bits
    return y[rows].T, counts, np.cumsum(x, 1), np.sort(x), x.reshape(-1) + np.arange(24), reductions


@case(*(lambda n=n: (ramp(n, 2 * n)[:, ::2], n // 2, {"limit": 1.5 * n}) for n in (6, 9, 20)), dynamic=True)
def control_flow(x, start, limit):
    total = np.zeros(x.shape[1], np.float32)
    for row in range(start, len(x), 2):
        if x[row, 0] > 0.4:
            total += x[row]
    while total.sum() < limit:
        total = total + 1
    if total[0] < 0:
        raise RuntimeError("a negative total")
    return total, x[x > 0.5], x[:4], int(total.argmax()), float(total[0]), bool(total[0] > 1)


Pair = collections.namedtuple("Pair", "low high")
STATE, SHIFT = np.zeros((2, 3), np.float32).T, np.broadcast_to(ramp(2), (3, 2))
SETTINGS = (
    None,
    ...,
    True,
    3,
    -0.0,
    "é",
    b"\0",
    range(2),
    frozenset([1]),
    np.int8(2),
    dtypes.BF16,
    np.int8,
    int,
)


@dataclasses.dataclass
class Layer:
    weight: object

    def apply(self, x):
        return x * self.weight + getattr(self, "bias", 1)


def structures():
    same = ramp(3, 2)
    weights = {"first": Layer(ramp(2)), "second": Layer(ramp(2) + 1)}
    return Pair(same, same), [weights, {"on": True}], np.float32(2), WEIGHT, {"mode": "sum", "tags": {"a"}}


@case(structures)
def convention(pair, layers, scale, table, mode, tags):
    weights, flags = layers
    y = pair.low * scale + SHIFT + table[0, 0] + (pair.low is pair.high) + ("a" in tags)
    for name in weights:
        y = weights[name].apply(y) + ("on" in flags) + flags.get("off", 0)
    STATE[...] = y
    parts = collections.OrderedDict(
        total=getattr(STATE, mode)(), settings=SETTINGS, plain=np.array(["a"]).view("u4")
    )
    return [parts, Pair(y, y), SimpleNamespace(given=pair.low)]


def overlapping():
    whole = ramp(8)
    return whole[:6], whole[2:], ramp(6).astype(">f4"), {}


@case(overlapping)
def in_place(left, right, swapped):
    left += right
    swapped *= left


@case(lambda: (list(ramp(2, 3)), list(ramp(100, 3)), {}))
def many_arguments(written, read):
    for target in written:
        target += sum(read)


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return np


@case(lambda: (ramp(5), {}))
def other_library(x):
    x += 1
    return x * x


@case(lambda: (ramp(16, 32, dtype=np.float16), {}), target="ascend-950", buffers=1)
def on_an_npu(x):
    return np.exp(x) @ x.T


@case(lambda: (ramp(4, 4), {}), target="cuda", precision="fast")
def on_a_gpu(x):
    return x @ x


@case(lambda: (ramp(4, 2), {}))
def collectives(x):
    uneven = tw.all_to_all(x, np.array([1, 3]))
    reduced = tw.all_reduce(x), tw.all_reduce(x, "max"), tw.reduce_scatter(x)
    return reduced, tw.all_gather(x), tw.all_to_all(x), uneven


def write(name):
    """All but one file go without their machine code, which no other build would read."""
    path, entry = FOLDER / f"{name}.tw", CASES[name]
    assert not path.exists(), "a file of the format never changes"
    *args, kwargs = entry.calls[0]()
    args = list(map(Foreign, args)) if name == "other_library" else args

    def save():
        tw.jit(entry.function, **entry.options).compile(*args, **kwargs).save(path)

    tw.Cluster().run(save, [(), ()]) if name == "collectives" else save()
    members = editing.members_of(path)
    editing.sealed(path, members if name == "primitives" else editing.without_code(members))


if __name__ == "__main__":
    # By a relative path, so that the files name no folder of this computer.
    for name in sys.argv[1:]:
        runpy.run_path("tests/saving/corpus.py")["write"](name)

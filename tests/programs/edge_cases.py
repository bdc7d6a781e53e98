"""Kinds of input on which tensor compilers have returned wrong results, each in many variants.

The tests run the first variants. `python -m tests.programs.edge_cases TARGET [KIND...]` runs all.
"""

import itertools
import sys
import traceback

import numpy as np

from benchmarks.programs import layer_norm, softmax
from tests.programs.comparing import assert_equals_numpy
from tilewright.ir.dtypes import BF16

F16, F32, F64 = np.float16, np.float32, np.float64
SIGNED = [np.int8, np.int16, np.int32, np.int64]
KINDS = {}


def _covering(counts):
    """Choices of one value for each option, in which every two values meet."""
    choices = itertools.product(*map(range, counts))
    pairs = {choice: set(itertools.combinations(enumerate(choice), 2)) for choice in choices}
    met = set()
    while pairs[best := max(pairs, key=lambda choice: len(pairs[choice] - met))] - met:
        met |= pairs[best]
        yield best


def kind(**options):
    """Registers a maker of a program and its arguments. The first values make the simplest case."""

    def register(maker):
        choices = _covering([len(values) for values in options.values()])
        variants = [{name: options[name][k] for name, k in zip(options, ks, strict=True)} for ks in choices]
        KINDS[maker.__name__] = maker, variants

    return register


def ramp(*shape, dtype=F32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def digits(*shape, dtype=F32):
    return np.random.default_rng(0).integers(1, 4, shape).astype(dtype)


@kind(shape=[(66, 3, 35), (17, 65, 2)], axis=[2, 0, (0, 1)], name=["sum", "max"], dtype=[F32, np.int16])
def tail_of_a_transposed_reduction(shape, axis, name, dtype):
    return lambda x: getattr(x, name)(axis).T, [digits(*shape, dtype=dtype)]


@kind(dtype=[np.int8, np.uint8, np.int32, np.int64, F16, BF16, F32, bool], shape=[(67,), (3, 9), (33, 1)])
def idle_lanes(dtype, shape):
    def program(x, y):
        return x.min(), y.max(-1), x.argmin(0), x.all(), (x == x).prod(0, dtype=np.int32)

    return program, [np.full(shape, 5).astype(dtype), np.full(shape, -5).astype(dtype)]


@kind(sizes=[(5, 385, 3), (1, 17, 65), (33, 1, 7), (19, 131, 1)], dtype=[F32, F16, BF16, np.int8, F64])
def ragged_contraction(sizes, dtype):
    rows, terms, columns = sizes
    signs = np.resize([1, -1], terms).astype(dtype)
    return lambda a, b: a @ b, [digits(rows, terms, dtype=dtype) * signs, digits(terms, columns, dtype=dtype)]


@kind(dtype=[F32, F16, np.int8, np.int64], shape=[(4, 126), (70, 3), (2, 5, 33)])
def rows_not_a_multiple_of_32_bytes(dtype, shape):
    return lambda x: (x + 1, x[..., 1:] * 2), [digits(*shape, dtype=dtype)]


@kind(name=["max", "min"], repeats=[1, 45], axis=[-1, 0, None], dtype=[F32, F16, BF16, F64])
def nan_in_extremes(name, repeats, axis, dtype):
    x = np.array([[np.nan, np.inf, 1], [6, np.nan, 8], [-np.inf, 2, -np.nan], [1, 1, -np.inf]], dtype)
    return lambda x: (getattr(x, name)(axis), getattr(x, f"arg{name}")(axis)), [x.repeat(repeats, 1)]


@kind(length=[100_000, 3001], place=[0.5, 1, 0], axis=[1, 0], dtype=[F32, F64])
def tiles_of_minus_infinity_in_a_softmax(length, place, axis, dtype):
    x = np.full((1, length), -np.inf, dtype)
    x[0, int(place * (length - 1))] = 10
    return (softmax, [x]) if axis else (lambda x: softmax(x.T), [x.T.repeat(2, 1)])


@kind(scale=[1.7e14, -3e30, 1e-30], length=[2, 3001], use=["weights", "product"])
def large_scale_before_a_softmax(scale, length, use):
    x = np.linspace(0.3, 0.7, length, dtype=F32)
    if use == "weights":
        return lambda x: softmax(x * scale), [x]
    return lambda x, v: softmax(x * scale) @ v, [np.stack([x, -x]), digits(length, 5)]


@kind(shape=[(1, 4), (3, 256)], offset=[40_000, -30_000], use=["norm", "var", "std of columns"])
def cancellation_in_a_variance(shape, offset, use):
    x = ramp(*shape) % 4 + offset
    if use == "norm":
        return layer_norm, [x, np.ones(shape[1], F32), np.zeros(shape[1], F32)]
    return (lambda x: x.var(-1), [x]) if use == "var" else (lambda x: x.std(0), [x.T.copy()])


@kind(narrow=[F16, BF16, np.int8, bool], wide=[F32, F64], use=["compared", "summed", "multiplied"])
def narrowing_cast_kept(narrow, wide, use):
    def program(x):
        back = x.astype(narrow).astype(wide)
        return back == x if use == "compared" else (back - x).sum() * 1e3 if use == "summed" else back @ x

    return program, [np.full(9, 1 / 7, wide) + ramp(9, dtype=wide) * (use != "compared")]


@kind(name=["exp", "expm1", "exp2", "sinh", "cosh", "tanh"], dtype=[F32, F64, F16])
def exponentials_near_overflow(name, dtype):
    edge = np.log(float(np.finfo(dtype).max)) / (np.log(2) if name == "exp2" else 1)
    values = [edge - 0.03, edge + 0.3, edge + 0.6, 2 - edge, -200, np.nan, -np.inf, np.inf]
    return getattr(np, name), [np.array(values, dtype)]


@kind(dtype=[np.int64, np.int8, np.int32, F32], divisor=[2, -2, 3, -7], is_constant=[True, False])
def negative_floor_division(dtype, divisor, is_constant):
    def program(x, y):
        y = divisor if is_constant else y
        return x // y, x % y, np.fmod(x, y), np.arange(-5, 3) // divisor

    return program, [np.arange(-5, 3).astype(dtype), np.full(8, divisor, dtype)]


@kind(dtype=[np.int32, np.int8, np.int16, np.int64], repeats=[1, 20], is_constant=[False, True])
def division_that_traps(dtype, repeats, is_constant):
    def program(a, b):
        divisors = (-1, 0) if is_constant else (b,)
        return tuple(divide(a, by) for by in divisors for divide in (np.floor_divide, np.remainder, np.fmod))

    return program, [np.array([np.iinfo(dtype).min, 7] * repeats, dtype), np.array([-1, 0] * repeats, dtype)]


@kind(
    places=[np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1]],
    axis=[0, 1],
    adds=[False, True],
    dtype=[F32, np.int8],
)
def overlapping_update(places, axis, adds, dtype):
    to, source = ((slice(None),) * axis + (place,) for place in places)

    def program(x):
        if adds:
            x[to] += x[source]
        else:
            x[to] = x[source]

    return program, [ramp(*((300, 500) if dtype is F32 and not adds else (70, 90)), dtype=dtype)]


@kind(shape=[(12,), (70, 70)], view=["whole", "transposed", "reversed"], overlaps=[False, True])
def read_before_a_later_write(shape, view, overlaps):
    def program(target, source):
        target[...] = {"whole": source, "transposed": source.T, "reversed": source[::-1]}[view]
        source += 1

    both = ramp(shape[0] + 1, *shape[1:])
    return program, [both[1:] if overlaps else np.zeros(shape, F32), both[:-1]]


@kind(part=[np.s_[:, :3], np.s_[::2, 1::3], np.s_[::-1, ::-1]], rows=[4, 70], dtype=[F32, np.int8])
def row_pitch(part, rows, dtype):
    return lambda x: (x[:, 0] * 2, x.sum(1), x.T @ x), [digits(rows, 8, dtype=dtype)[part]]


@kind(shape=[(8,), (40, 1), ()], name=["sum", "cumsum", "argmax"], dtype=[F32, np.int32])
def zero_stride(shape, name, dtype):
    x = np.broadcast_to(digits(*shape, dtype=dtype), (40, 8))
    return lambda x: (getattr(x, name)(0), x.T @ x), [x]


@kind(sizes=[(2, 0, 3), (0, 4, 3), (2, 4, 0), (0, 0, 0)], dtype=[F32, np.int32])
def empty_tensors(sizes, dtype):
    def program(x, w):
        return x.sum(1), x @ w, x.prod(0), x.max(1, initial=-1), w.cumsum(0), np.concatenate([x.T, w], 1)

    return program, [ramp(*sizes[:2], dtype=dtype), ramp(*sizes[1:], dtype=dtype)]


@kind(trips=[3, 0, 2, -1], shape=[(5,), (70, 70), ()], loop=["swap", "rotation", "while"])
def swapped_loop_state(trips, shape, loop):
    def swap(a, b, trips):
        for _ in range(trips[0]):
            a, b = b, a
        return a, b

    def rotation(a, b, trips):
        c = a * 2
        for _ in range(trips[0]):
            a, b, c = b, c + a, a
        return a, b, c

    def while_loop(a, b, trips):
        left = trips[0]
        while left > 0:
            a, b, left = b.T, a, left - 1
        return a, b

    program = {"swap": swap, "rotation": rotation, "while": while_loop}[loop]
    return program, [np.array(ramp(*shape) + 1), np.array(-ramp(*shape)), np.array([trips])]


@kind(step=[-8, -1, -100, 3], ends=[(88, -1), (5, 90), (-1, -9)], dtype=[np.int64, np.int8])
def step_read_at_run_time(step, ends, dtype):
    def program(x, step):
        total = np.zeros((), x.dtype)
        for i in range(*ends, step[0]):
            total = total + x[i]
        return total, x[ends[0] : ends[1] : step[0]].sum()

    return program, [ramp(96) + 1, np.array([step], dtype)]


@kind(n=[0, 1], shape=[(64,), (70, 70)], effect=["write", "index out of range", "rebinding"])
def branch_not_taken(n, shape, effect):
    def program(x, n):
        a = np.ones_like(x)
        if n[0] > 0:
            if effect == "write":
                x[...] = np.exp(x)
            elif effect == "rebinding":
                a = x * 3
            else:
                a += x[1000 - 1000 * n[0]]
        return a + a

    return program, [digits(*shape), np.array([n])]


def variants(name, has_float64=True):
    return [v for v in KINDS[name][1] if has_float64 or not any(value is F64 for value in v.values())]


def check(name, variant, **options):
    maker = KINDS[name][0]
    tolerance = 2e-3 if variant.get("dtype") is F16 else 1e-4
    assert_equals_numpy(maker(**variant)[0], lambda: maker(**variant)[1], tolerance, **options)


if __name__ == "__main__":
    target, counts = sys.argv[1], {"right": 0, "wrong": 0}
    for name in sys.argv[2:] or KINDS:
        for variant in variants(name, has_float64="ascend" not in target):
            try:
                check(name, variant, target=target)
                counts["right"] += 1
            except Exception:
                counts["wrong"] += 1
                print(name, variant, traceback.format_exc(limit=-1), flush=True)
    print(target, counts)
    sys.exit(counts["wrong"] > 0)

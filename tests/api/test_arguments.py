"""Arguments and results, as users have them."""

import array
import collections
import dataclasses

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from tilewright.frontend.capture import overlaps

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Weights:
    matrix: np.ndarray
    scale: float


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def same(actual, expected):
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def packed_field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def test_dtype_shape_and_strides_each_specialise():
    fast, x = tw.jit(lambda x: x + 1, dynamic=False), ramp(4, 4)
    kinds = [
        x,
        x.T,
        x[::-1],
        x[:2],
        x.astype(np.int32),
        x.ravel(),
        x[:0],
        x[0, 0, ...],
        np.broadcast_to(x[0], (4, 4)),
    ]
    for argument in kinds * 2:
        same(fast(argument), argument + 1)
    assert fast.compilations == len(kinds)


def test_the_stride_of_a_single_row_does_not_matter():
    fast = tw.jit(lambda x: x + 1)
    fast(ramp(1, 4)), fast(ramp(3, 8)[:1, :4]), fast(ramp(4)[None])
    assert fast.compilations == 1


@pytest.mark.parametrize("kind", [float, np.float64, np.float16, np.int8, np.bool_, ml_dtypes.bfloat16])
def test_floats_and_numpy_scalars_are_run_time_values(kind):
    fast = tw.jit(lambda x, k: x * k)
    for value in (0, 1, 3):
        same(fast(ramp(4), kind(value)), ramp(4) * kind(value))
    assert fast.compilations == 1


def test_a_float_that_steers_python_is_guarded():
    fast = tw.jit(lambda x, k: x + 1 if k > 0 else x - 1)
    assert [fast(ramp(1), k)[0] for k in (1.0, -1.0, 1.0)] == [1, -1, 1]


def test_other_values_are_compared():
    fast = tw.jit(lambda x, option: (x + 1, repr(option)))
    options = [1, True, 2**70, "a", b"a", None, np.dtype("f4"), np.float32, (1, (2, "b")), slice(1, None), 1j]
    for option in options * 2:
        assert fast(ramp(1), option)[1] == repr(option)
    assert fast.compilations == len(options)


def test_keyword_arguments():
    fast, x, y = tw.jit(lambda a, b=1, **rest: a - b * rest.get("self", 1)), ramp(4), ramp(4) ** 2
    same(fast(x), x - 1)
    same(fast(a=x, b=y), x - y)
    same(fast(b=x, a=y), y - x)
    same(fast(x, y, self=2), x - y * 2)
    with pytest.raises(TypeError, match="missing"):
        fast()


def test_nested_arguments():
    def f(pair, named):
        return pair.first[0] + pair.second * named["w"].matrix * named["w"].scale

    fast = tw.jit(f)
    for k in range(3):
        args = Pair([ramp(4) + k], ramp(4)), {"w": Weights(ramp(4) * k, k / 2)}
        same(fast(*args), f(*args))
    assert fast.compilations == 1


def test_nested_results():
    @tw.jit
    def f(x, k):
        y = x + 1
        return {"pair": Pair(y, [y, None, "text"]), "sum": x.sum(), "weights": Weights(x * 2, k * 2), 1: ()}

    for k in (1.0, 2.0):
        result = f(ramp(4), k)
        same(result["pair"].first, ramp(4) + 1)
        assert result["pair"].second[0] is result["pair"].first
        assert (result["pair"].second[1:], result[1]) == ([None, "text"], ())
        same(result["sum"], np.float32(6))
        assert type(result["weights"]) is Weights
        same(result["weights"].scale, 2 * k)
        result["pair"].second.clear()


def test_a_returned_argument_is_the_same_object_and_all_else_is_fresh():
    @tw.jit
    def f(x, items):
        x += 1
        return x, items, items[0], x[:2], np.array([1, 2])

    for _ in range(2):
        x, items = ramp(4), [ramp(2)]
        result = f(x, items)
        assert result[0] is x and result[1] is items and result[2] is items[0]
        assert not np.shares_memory(result[3], x)
        same(result[4], np.array([1, 2]))
        result[4][0] = 9
    assert tw.jit(lambda a, b: a)(x, items) is x


def test_a_result_that_cannot_be_rebuilt_is_refused():
    with pytest.raises(tw.CompileError, match="returns a generator"):
        tw.jit(lambda x: (row for row in x))(ramp(2))


def copy_then_bump(target, source):
    target[...] = source * 2
    source += 1
    return target + source


OVERLAPS = [
    lambda x: (x[:4], x[8:12]),
    lambda x: (x[:4], x[:4]),
    lambda x: (x[1:5], x[:4]),
    lambda x: (x[2:6], x[:4]),
    lambda x: (x[:4], x[2:6]),
    lambda x: (x[:4], x[4:8]),
    lambda x: (x[3::-1], x[:4]),
    lambda x: (x[0:8:2], x[1:9:2]),
    lambda x: (x[0:8:2], x[2:10:2]),
    lambda x: (x[0:8:2], x[0:8:2]),
]


@pytest.mark.parametrize("most_compared", [0, 100])
def test_overlapping_arguments_act_as_in_numpy(monkeypatch, most_compared):
    monkeypatch.setattr(overlaps, "MOST_COMPARED", most_compared)
    fast = tw.jit(copy_then_bump)
    for split in OVERLAPS * 2:
        actual, expected = ramp(12), ramp(12)
        same(fast(*split(actual)), copy_then_bump(*split(expected)))
        same(actual, expected)
    assert fast.compilations == len(OVERLAPS) - 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_program_with_many_arguments_fits_just_where_none_meets_a_written_one(monkeypatch, dynamic):
    def function(written, read):
        for target in written:
            target += sum(source.sum() for source in read)

    def regions(starts):
        return [
            memory[start : start + size][::step] for start, (size, step) in zip(starts, forms, strict=True)
        ]

    monkeypatch.setattr(overlaps, "MOST_COMPARED", 0)
    memory, forms = ramp(70), [(2, 1), (5, -1), (9, 1), (3, -1), (4, 1)]
    arrays = regions(range(0, 50, 10))
    program, verdicts = tw.jit(function, dynamic=dynamic).compile(arrays[:2], arrays[2:]), set()
    for starts in np.random.default_rng(0).integers(0, 40, (500, len(forms))):
        arrays = regions(starts)
        is_apart = not any(np.shares_memory(a, b) for a in arrays[:2] for b in arrays if a is not b)
        assert program.fits(arrays[:2], arrays[2:]) == is_apart
        verdicts.add(is_apart)
    assert verdicts == {False, True}


def test_an_argument_may_overlap_a_captured_array():
    captured = ramp(4)
    fast = tw.jit(lambda x: copy_then_bump(x, captured))
    fast(ramp(4))
    expected = captured.copy()
    same(fast(captured), copy_then_bump(expected, expected))
    same(captured, expected)


def test_overlap_is_free_where_nothing_is_written():
    fast, x = tw.jit(lambda a, b: a - b), ramp(5)
    fast(x[:4], x[:4]), fast(x[1:], x[:4]), fast(ramp(4), ramp(4))
    assert fast.compilations == 1


def test_fields_of_records_interleave():
    actual = np.ones(4, [("a", "f4"), ("b", "i4")])
    expected = actual.copy()
    same(tw.jit(copy_then_bump)(actual["a"], actual["b"]), copy_then_bump(expected["a"], expected["b"]))
    same(actual, expected)


def test_overlaps_that_cannot_be_traced_are_refused():
    fast, x, odd = tw.jit(copy_then_bump), ramp(4), unaligned(ramp(4))
    fast(odd, unaligned(x))
    for arguments in [(x, x.view(np.int32)), (odd, odd)]:
        with pytest.raises(tw.CompileError, match="target is written and shares memory with source"):
            fast(*arguments)
    with pytest.raises(tw.CompileError, match="overlap each other"):
        fast(np.lib.stride_tricks.as_strided(x, (4,), (0,)), ramp(4))


def test_a_read_only_array_is_never_written():
    fast, frozen = tw.jit(copy_then_bump), ramp(4)
    frozen.flags.writeable = False
    fast(ramp(4), ramp(4))
    with pytest.raises((ValueError, tw.CompileError), match="read-only"):
        fast(frozen, ramp(4))
    same(frozen, ramp(4))


@pytest.mark.parametrize("awkward", [unaligned, packed_field, swapped])
def test_awkward_arrays_are_read_and_written(awkward):
    fast = tw.jit(copy_then_bump)
    for prepare in (awkward, np.copy, awkward):
        actual, expected = [prepare(ramp(2, 3)).T for _ in "ab"], [ramp(2, 3).T for _ in "ab"]
        same(fast(*actual), copy_then_bump(*expected))
        np.testing.assert_array_equal(actual, expected)
    assert fast.compilations == 2


@pytest.mark.parametrize("target", ["cpu", "ascend-910b"])
def test_weights_that_start_at_any_byte_are_read_in_place(target):
    x, w = ramp(5, 40) % 7, ramp(40, 40) % 5
    fast = tw.jit(lambda x, w: x @ w + w[0], target=target)
    same(fast(x, unaligned(w)), x @ w + w[0])
    same(fast(x, packed_field(w)), x @ w + w[0])
    transposed = unaligned(w).T
    same(fast(x, transposed), x @ w.T + w.T[0])
    assert ".strided(1, 40)" in fast.compile(x, transposed).ir("tile")


def test_memory_maps(tmp_path):
    mapped = np.memmap(tmp_path / "array", np.float32, "w+", shape=4)
    tw.jit(copy_then_bump)(mapped, ramp(4))
    mapped.flush()
    same(np.fromfile(tmp_path / "array", np.float32), ramp(4) * 2)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (np.ma.masked_array, "x is a MaskedArray"),
        (np.matrix, "x is a matrix"),
        (lambda x: x.astype(complex), "x has the dtype complex128"),
        (lambda x: x.astype(object), "x has the dtype object"),
        (lambda x: x.astype(str), "x has the dtype <U"),
        (lambda x: np.complex64(1), "x has the dtype complex64"),
    ],
)
def test_arrays_that_would_be_misread_are_refused(convert, message):
    fast = tw.jit(lambda x: x * x)
    fast(ramp(2, 2))
    with pytest.raises(tw.CompileError, match=rf"test_arguments.py:\d+: {message}"):
        fast(convert(ramp(2, 2)))


class Exporter:
    def __init__(self, values):
        self.values = np.array(values)

    def __array__(self, dtype=None, copy=None):
        return self.values


class Describer:
    def __init__(self, values):
        self.values = np.array(values)
        self.__array_interface__ = self.values.__array_interface__


@pytest.mark.parametrize(
    "make",
    [
        bytearray,
        lambda values: array.array("f", values),
        lambda values: memoryview(np.array(values, np.int16)),
        Exporter,
        Describer,
        lambda values: [values] * 5000,
        lambda values: [value / 2 for value in values] * 5000,
    ],
)
def test_what_numpy_takes_for_an_array_is_one(make):
    def function(x):
        return np.add(x, 1), np.asarray(x) * 2

    fast = tw.jit(function)
    for values in ([1, 2, 3], [4, 5, 6]):
        for ours, theirs in zip(fast(make(values)), function(make(values)), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
    assert fast.compilations == 1


def test_a_write_reaches_a_buffer_but_not_a_list():
    @tw.jit
    def fill(x):
        np.asarray(x)[:] = 7

    buffer, numbers = bytearray(100), [0] * 100
    fill(buffer), fill(numbers)
    assert (list(buffer), numbers) == ([7] * 100, [0] * 100)


def test_a_long_list_is_read_as_it_was_and_never_hides_a_masked_array():
    def function(numbers):
        before = np.array(numbers)
        numbers[0] += 5.0
        return before + np.array(numbers[:2]).sum()

    np.testing.assert_array_equal(tw.jit(function)([1.0] * 100), function([1.0] * 100))
    total = tw.jit(lambda numbers: np.sum(numbers))
    assert total([1.0] * 100) == 100
    with pytest.raises(tw.CompileError, match="MaskedConstant"):
        total([np.ma.masked] + [1.0] * 99)

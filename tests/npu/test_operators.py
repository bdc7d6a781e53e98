"""Every operator and conversion, in every type but float64, on the values where they could go wrong."""

import warnings

import ml_dtypes
import numpy as np
import pytest
from npu.assembler import assemble

import tilewright as tw
from tests.npu.chips import REAL

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32"]
TYPES = ["bool", *INTEGERS, *FLOATS]
EVERYWHERE = "add multiply maximum minimum equal not_equal less less_equal"
ON_NUMBERS = "subtract negative absolute sign floor_divide remainder fmod"
ON_BITS = "bitwise_and bitwise_or bitwise_xor invert"
ON_FLOATS = "divide floor ceil trunc rint copysign signbit isnan"


def awkward(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        magnitudes = np.array([0, 0.5, 1, 2.5, 7, 1000, np.inf, np.nan], np.float32)
        return np.concatenate([magnitudes, -magnitudes]).astype(getattr(ml_dtypes, dtype, dtype))
    info = np.iinfo(dtype)
    return np.array(
        [0, 1, 2, 7, 33, 100, info.max - 1, info.max, *[-1, -3, info.min] * (info.min < 0)], dtype
    )


def chip_for(dtype):
    return REAL[TYPES.index(dtype) % 2]


def assert_same(function, arguments, chip):
    with warnings.catch_warnings(action="ignore"):
        expected = function(*arguments)
    program = tw.jit(function, target=chip).compile(*arguments)
    for place, (got, wanted) in enumerate(zip(program(*arguments), expected, strict=True)):
        assert got.dtype == wanted.dtype
        wide = np.float32 if wanted.dtype.name in FLOATS else wanted.dtype
        np.testing.assert_array_equal(got.astype(wide), wanted.astype(wide), f"result {place}")
    return program


@pytest.mark.parametrize("dtype", TYPES)
def test_operators(dtype):
    names = [EVERYWHERE, ON_FLOATS if dtype in FLOATS else ON_BITS]
    names += [ON_NUMBERS] * (dtype != "bool") + ["left_shift right_shift"] * (dtype in INTEGERS)
    ufuncs = [getattr(np, name) for name in " ".join(names).split()]

    def apply(a, b):
        return [np.where(a < b, a, b), *(ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs)]

    program = assert_same(apply, np.meshgrid(awkward(dtype), awkward(dtype)), chip_for(dtype))
    assemble(program.source(), chip_for(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_with_constants(dtype):
    def apply(a):
        return a // 3, a % 7, a << 3, a >> 2, a & 5, a**3, a * 2 + 1 > 9, 100 - a, np.clip(a, 2, 50)

    assert_same(apply, [awkward(dtype)], chip_for(dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_conversions(dtype):
    values = np.float32([0, 0.5, 1, 2.5, 3.5, 100.9]).astype(awkward(dtype).dtype)
    targets = [awkward(name).dtype for name in TYPES]

    def convert(safe, any_value):
        # NumPy leaves it open what a float becomes in an integer that can't hold it.
        return [(safe if dtype in FLOATS and to.kind in "iu" else any_value).astype(to) for to in targets]

    assert_same(convert, [np.tile(values, (3, 1)), np.tile(awkward(dtype), (3, 1))], chip_for(dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_reductions_scans_and_sorts(dtype):
    rng = np.random.default_rng(0)
    x, small = rng.choice(awkward(dtype), (5, 37)), rng.integers(0, 3, (5, 7)).astype(awkward(dtype).dtype)

    def combine(x, small):
        extremes = x.max(1), x.min(0), x.argmax(1), x.argmin(0), x.any(1), x.all(0)
        totals = small.sum(1), small.sum(0), small.prod(1), small.cumsum(0), small.cumsum(1), small.sum()
        bits = [np.bitwise_xor.reduce(x, 1), np.bitwise_and.reduce(x, 0)] if dtype not in FLOATS else []
        order = np.argsort(x.astype(np.float32) if dtype == "bfloat16" else x, kind="stable")
        return *extremes, *totals, *bits, order

    assert_same(combine, [x, small], chip_for(dtype))

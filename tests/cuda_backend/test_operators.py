"""Element-wise operators and casts on the CUDA target."""

import dataclasses

import numpy as np
import pytest
from cpu.compiled_operators import Case, all_pairs
from cpu.test_elementwise import EXACT, assert_same, landmarks, samples

import tilewright as tw
from tests.cuda_backend.test_programs import SMALL_GPU
from tilewright.cuda import machines
from tilewright.ir import dtypes
from tilewright.ir.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
UFUNCS = [case for case in EXACT if isinstance(getattr(np, case.operator, None), np.ufunc)]
INEXACT = [n for n, o in OPERATORS.items() if "f" in o.kinds and o.cost > 8 and hasattr(np, n)]
MOST_ULP = 4
# The interpreter takes about as long for a tile of any size.
GPU = "cuda" if machines.has_gpu() else dataclasses.replace(SMALL_GPU, cores=1)


def operands(dtype):
    rng = np.random.default_rng(0)
    return [np.concatenate([x, samples(rng, dtype)]) for x in all_pairs(landmarks(dtype))]


def all_at_once(names, *arrays):
    functions = [getattr(np, name) for name in names]
    return tw.jit(lambda *arrays: [function(*arrays[: function.nin]) for function in functions], GPU)(*arrays)


@pytest.mark.parametrize("dtype", sorted({case.source for case in UFUNCS}, key=str), ids=str)
def test_exact_operators_equal_numpy(dtype):
    cases, (a, b) = (
        [case for case in UFUNCS if case.source == dtype and case.operator != "power"],
        operands(dtype),
    )
    for case, actual in zip(cases, all_at_once([case.operator for case in cases], a, b), strict=True):
        function = getattr(np, case.operator)
        assert_same(case, actual, function(*(a, b)[: function.nin]), [a, b])
    if dtype.kind in "iu":
        b &= dtypes.limits(dtype)[1]
        assert_same(Case("power", dtype), all_at_once(["power"], a, b)[0], a**b, [a, b])


@pytest.mark.parametrize("name", INEXACT)
def test_float32_functions_are_within_their_bound(name):
    a, b = operands(dtypes.F32)
    function = getattr(np, name)
    wide = dtypes.F32 if name in ("floor_divide", "remainder", "fmod") else dtypes.F64
    exact = function(*(a.astype(wide), b.astype(wide))[: function.nin])
    (actual,), rounded = all_at_once([name], a, b), exact.astype(np.float32)
    is_finite = np.isfinite(rounded) & (np.abs(rounded) < 3e38)
    np.testing.assert_allclose(actual[~is_finite], rounded[~is_finite], 1e-6)
    assert (np.abs(actual - exact) <= MOST_ULP * np.abs(np.spacing(rounded)))[is_finite].all()


@pytest.mark.parametrize("source", dtypes.SUPPORTED, ids=str)
def test_casts_equal_numpy(source):
    x = np.concatenate([landmarks(source), samples(np.random.default_rng(0), source)])
    results = tw.jit(lambda x: [x.astype(target) for target in dtypes.SUPPORTED], GPU)(x)
    for target, actual in zip(dtypes.SUPPORTED, results, strict=True):
        kept = np.ones(len(x), bool)
        if dtypes.is_float(source) and target in dtypes.INTEGERS:
            least, greatest = dtypes.limits(target)
            kept = (x.astype(float) >= least) & (x.astype(float) < greatest)
        if target == dtypes.BF16 and source.itemsize >= 4:
            kept = x.astype(np.float32) == x  # ml_dtypes rounds the others twice.
        assert_same(Case("cast", source, target), actual[kept], x.astype(target)[kept], [x[kept]])


@pytest.mark.parametrize(
    "value", [0.1, np.float32(-0.0), np.True_, np.int8(-3), np.uint64(2**64 - 1), np.float16(2.5)]
)
def test_scalars_are_passed_by_value(value):
    x = np.ones(3, np.asarray(value).dtype)
    assert tw.jit(np.multiply, "cuda")(x, value).tobytes() == (x * value).tobytes()

"""The functions that are composed for the vector unit keep the error bounds that docs/npu.md states."""

import numpy as np
import pytest

import tilewright as tw
from tests.npu.chips import REAL
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32, F64
from tilewright.ir.interpreter import Memory, Values
from tilewright.ir.operators import reference_value
from tilewright.ir.symbolic import Var
from tilewright.npu.lowering.arithmetic.composition import composed

ULPS = 8
UNARY = [
    "exp2",
    "expm1",
    "log2",
    "log10",
    "log1p",
    "tanh",
    "sinh",
    "cosh",
    "arcsinh",
    "arccosh",
    "arctanh",
    "erf",
    "erfc",
    "cbrt",
    "arcsin",
    "arccos",
    "arctan",
]
SPECIAL = np.array([0, 1e-45, 1e-38, 0.5, 1, 2, 3, 10, 89, 128, 1e30, 3.4e38, np.inf, np.nan], F32)
SPECIAL = np.concatenate([SPECIAL, -SPECIAL])


def samples(seed, count=20_000):
    rng = np.random.default_rng(seed)
    anywhere = rng.integers(0, 1 << 32, count, np.uint32).view(F32)
    return np.concatenate([anywhere, *(rng.uniform(-n, n, count).astype(F32) for n in (1, 10, 150))])


def pairs():
    return [
        np.concatenate([samples(n), grid.ravel()]) for n, grid in enumerate(np.meshgrid(SPECIAL, SPECIAL))
    ]


def formula(name, *operands):
    """The composition, on NumPy's float32 exp, log and sqrt, as in the simulator."""
    i = Var("i", len(operands[0]))
    buffers = [Buffer("x", "argument", F32, x.shape) for x in operands]
    value = composed(ex.apply(name, *(ex.Element(buffer, (i,)) for buffer in buffers)))
    with np.errstate(all="ignore"):
        return Values(Memory(dict(zip(buffers, operands, strict=True))), {i: np.arange(i.size)}).value(value)


def errors(name, *operands):
    """In units of the last place, with NaN and infinity where NumPy has them; and the exact values."""
    with np.errstate(all="ignore"):
        got, exact = formula(name, *operands), reference_value(name, [x.astype(F64) for x in operands], F64)
        rounded = exact.astype(F32)
        same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
        ulps = np.abs(got - exact) / np.spacing(np.minimum(np.abs(rounded), np.float32(3e38)))
    return np.where(same, 0, np.nan_to_num(ulps, nan=np.inf)), exact


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_operand(name):
    assert errors(name, np.concatenate([samples(0), SPECIAL]))[0].max() <= ULPS


@pytest.mark.parametrize("name", ["hypot", "arctan2", "copysign", "remainder"])
def test_functions_of_two_operands(name):
    assert errors(name, *pairs())[0].max() <= ULPS


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_periodic_functions_of_moderate_angles(name):
    x = np.concatenate([samples(0), SPECIAL, (np.arange(2600) * np.pi / 2).astype(F32)])
    assert errors(name, x[~(np.isfinite(x) & (np.abs(x) >= 4096))])[0].max() <= ULPS


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_huge_angles_keep_an_absolute_bound(name):
    x = samples(0)
    x = x[np.isfinite(x)]
    assert np.abs(formula(name, x) - getattr(np, name)(x.astype(F64))).max() < 5e-7


def test_the_error_of_a_power_grows_with_its_logarithm():
    x, y = pairs()
    for exponent in (y, np.rint(np.nan_to_num(y))):
        ulps, exact = errors("power", x, exponent)
        with np.errstate(all="ignore"):
            logarithm = np.nan_to_num(np.abs(np.log(np.abs(exact))), posinf=104)
        assert (ulps <= 32 + 4 * logarithm).all()


def test_exact_powers_and_logarithms_are_whole():
    counts = np.arange(-149, 128, dtype=F32)
    np.testing.assert_array_equal(formula("exp2", counts), np.ldexp(np.float32(1), counts.astype(int)))
    np.testing.assert_array_equal(formula("log2", np.ldexp(np.float32(1), counts.astype(int))), counts)
    np.testing.assert_array_equal(formula("log10", (10.0 ** np.arange(11)).astype(F32)), np.arange(11))
    np.testing.assert_array_equal(
        formula("power", np.float32([2, -3, 10]), np.float32([20, 5, 7])), [2**20, -243, 10**7]
    )


@pytest.mark.parametrize("name", ["tanh", "log1p", "arctan", "sin"])
def test_the_chip_computes_just_these_formulas(name):
    x, function = np.concatenate([samples(1, 50), SPECIAL]), getattr(np, name)
    np.testing.assert_array_equal(tw.jit(lambda x: function(x), target=REAL[0])(x), formula(name, x))

"""Operators and casts whose results must equal NumPy's exactly."""

import ctypes
import ctypes.util
import re

import ml_dtypes
import numpy as np
import pytest
from cpu.compiled_operators import HOST, TARGETS, Case, CompiledOperators, all_pairs, module_of, random_bits

from tilewright.cpu import elementwise, machines
from tilewright.cpu.llvm import engine
from tilewright.ir import dtypes
from tilewright.ir.dtypes import BF16, BOOL, F16, F32, F64, I32, I64, U16, U32, U64
from tilewright.ir.operators import OPERATORS, reference_value

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT_ON_FLOATS = {
    *("add", "subtract", "multiply", "divide", "sqrt", "negative", "absolute", "copysign", "signbit"),
    *("maximum", "minimum", "equal", "not_equal", "less", "less_equal", "where", "sort_key"),
    *("floor", "ceil", "trunc", "rint", "floor_divide", "remainder", "fmod"),
}
OPERATIONS = [
    Case(name, dtype)
    for name, operator in OPERATORS.items()
    for dtype in dtypes.SUPPORTED
    if name != "cast" and dtypes.kind(dtype) in operator.kinds
    if name == "where" or dtypes.computed_as(dtype) == dtype
]
EXACT = [case for case in OPERATIONS if not dtypes.is_float(case.source) or case.operator in EXACT_ON_FLOATS]
CASTS = [Case("cast", source, target) for source in dtypes.SUPPORTED for target in dtypes.SUPPORTED]


@pytest.fixture(scope="module", params=TARGETS)
def compiled(request):
    return CompiledOperators([*EXACT, *CASTS, Case("multiply_add", F32)], *request.param)


def landmarks(dtype):
    if dtypes.is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        extremes = [info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan]
        values = np.array([0, 0.1, 0.5, 1, 1.5, 2.5, 3, 300, 2**31, 2**63, *map(float, extremes)])
        return np.concatenate([values, -values]).astype(dtype)
    least, greatest = dtypes.limits(dtype)
    small = np.array([*range(-3, 4), 7, 8, 15, 16, 31, 32, 63, 64, 65])
    return np.concatenate([small.astype(dtype), np.array([least, least + 1, greatest - 1, greatest], dtype)])


def samples(rng, dtype, count=1000):
    """Any bits at all, and numbers of every size that an integer can have."""
    if dtype == BOOL:
        return rng.random(2 * count) < 0.5
    sizes = 2.0 ** rng.uniform(-3, 64 if dtypes.is_float(dtype) else 8 * dtype.itemsize - 1, count)
    numbers = sizes * rng.choice([1] if dtype.kind == "u" else [-1, 1], count)
    return np.concatenate([random_bits(rng, dtype, count), numbers.astype(dtype)])


def assert_same(case, actual, expected, operands):
    same = actual == expected
    if dtypes.is_float(case.result):
        # NumPy's own choice between equal zeros depends on the machine.
        if case.operator not in ("maximum", "minimum"):
            same &= np.signbit(actual) == np.signbit(expected)
        same |= np.isnan(actual) & np.isnan(expected)
    assert same.all(), (str(case), [array[~same][:4] for array in (*operands, actual, expected)])


@pytest.mark.parametrize("name", sorted({case.operator for case in EXACT}))
def test_operator_equals_numpy(compiled, name):
    rng = np.random.default_rng(0)
    for case in (case for case in EXACT if case.operator == name):
        pair = [np.concatenate([x, samples(rng, case.source)]) for x in all_pairs(landmarks(case.source))]
        if name == "power":
            pair[1] &= dtypes.limits(case.source)[1]
        operands = [rng.random(len(pair[0])) < 0.5, *pair] if name == "where" else pair[: len(case.operands)]
        assert_same(case, compiled(case, *operands), reference_value(name, operands, case.result), operands)


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod"])
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_float_division_next_to_whole_quotients(compiled, name, dtype):
    rng, case = np.random.default_rng(0), Case(name, dtype)
    b = rng.normal(size=5000).astype(dtype)
    a = b * np.rint(2.0 ** rng.uniform(0, np.finfo(dtype).nmant + 3, len(b))).astype(dtype)
    assert_same(case, compiled(case, a, b), reference_value(name, [a, b], dtype), [a, b])


def test_negative_integer_exponents_finish(compiled):
    assert compiled(Case("power", I32), np.array([1], I32), np.array([-1], I32)) == 1


def test_multiply_add(compiled):
    a, b, c = np.random.default_rng(0).integers(-99, 99, (3, 100)).astype(F32)
    np.testing.assert_array_equal(compiled(Case("multiply_add", F32), a, b, c), a * b + c)


@pytest.mark.parametrize("source", dtypes.SUPPORTED, ids=str)
def test_cast_equals_numpy(compiled, source):
    values = np.concatenate([landmarks(source), samples(np.random.default_rng(0), source)])
    for target in dtypes.SUPPORTED:
        case, x = Case("cast", source, target), values
        actual, expected = compiled(case, x), x.astype(target)
        if dtypes.is_float(source) and target in dtypes.INTEGERS:
            # Whatever fits the signed type that x86 converts to wraps from there; the rest may be anything.
            wide, bound = x.astype(F64), 2.0 ** (63 if target.itemsize == 8 else 31)
            defined = (wide >= -bound) & (wide < max(bound, dtypes.limits(target)[1] + 1))
            x, actual = x[defined], actual[defined]
            expected = np.array([int(value) % 2**64 for value in wide[defined]], np.uint64).astype(target)
        assert_same(case, actual, expected, [x])


@pytest.mark.parametrize("narrow", [F16, BF16], ids=str)
def test_every_16_bit_float_and_every_tie_between_them(compiled, narrow):
    every = np.arange(2**16, dtype=U16).view(narrow)
    for wide in (F32, F64):
        widen, exact = Case("cast", narrow, wide), every.astype(wide)
        assert_same(widen, compiled(widen, every), exact, [every])
        ties = exact[:-1] / 2 + exact[1:] / 2
        x = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        shorten = Case("cast", wide, narrow)
        assert_same(shorten, compiled(shorten, x), x.astype(narrow), [x])


@pytest.mark.parametrize("source", [I32, U32, I64, U64], ids=str)
def test_wide_integers_round_once_to_bfloat16(compiled, source):
    ties = [odd << shift for odd in (257, 259) for shift in range(1, 8 * source.itemsize - 10)]
    x = np.array([sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]).astype(
        source
    )
    case = Case("cast", source, BF16)
    assert_same(case, compiled(case, x), x.astype(BF16), [x])


def test_bfloat16_nan_has_the_bits_that_ml_dtypes_gives(compiled):
    x = np.array([0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF], np.uint32).view(F32)
    np.testing.assert_array_equal(compiled(Case("cast", F32, BF16), x).view(U16), x.astype(BF16).view(U16))


@pytest.mark.parametrize(
    ("case", "constant"),
    [(Case("floor_divide", I32), divisor) for divisor in (0, -1, 7)]
    + [(Case(name, F32), bound) for name in ("maximum", "minimum") for bound in (0, 6, np.nan)],
    ids=str,
)
def test_constant_second_operand(monkeypatch, case, constant):
    apply = elementwise.apply

    def with_constant(name, operands, dtype, machine):
        x = operands[0]
        return apply(name, [x, x.code.constant(constant, dtype, x.lanes)], dtype, machine)

    monkeypatch.setattr(elementwise, "apply", with_constant)
    x = landmarks(case.source)
    expected = reference_value(case.operator, [x, np.full_like(x, constant)], case.result)
    assert_same(case, CompiledOperators([case], HOST, 8)(case, x, x), expected, [x])


@pytest.mark.parametrize(
    ("machine", "lanes"), [(machines.AVX512, 16), (machines.NEON, 4)], ids=["avx512", "neon"]
)
def test_other_machines_need_only_libm(machine, lanes):
    assembly = engine.assembly(module_of([*OPERATIONS, *CASTS], machine, lanes), machine)
    called = set(re.findall(r"^\s+(?:callq|bl)\s+(\w+)", assembly, re.MULTILINE))
    called |= set(re.findall(r"(\w+)@GOTPCREL", assembly))
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    assert called
    assert [name for name in called if not hasattr(libm, name)] == []

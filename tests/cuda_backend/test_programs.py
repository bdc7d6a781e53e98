"""Whole programs on the CUDA target, against NumPy."""

import functools

import numpy as np
import pytest

import tilewright as tw
from benchmarks.programs import CASES, causal_attention, gated_mlp
from tests.fuzz.seeded import check_seed
from tests.fuzz.targets import target
from tests.programs import edge_cases, test_examples
from tests.programs import test_dynamic_programs as dynamic
from tests.programs.comparing import assert_equals_numpy, outputs
from tests.programs.test_hard_values import CASES as HARD_CASES
from tests.programs.test_hard_values import masked_attention
from tests.programs.test_sample_programs import ODD_SIZES, maker
from tilewright.cuda import machines
from tilewright.cuda.lowering import sorting, splitting
from tilewright.cuda.runtime import assembling
from tilewright.cuda.runtime.loading import Loaded
from tilewright.ir.dtypes import BF16, F16, F32

SMALL_GPU = target("cuda").machines[0]
H100 = assembling.Target(90, machines.H100.nearest.size)
SIZES = ODD_SIZES | {program.__name__: size for program, size in dynamic.ODD_SIZES.items()}
each_program = pytest.mark.parametrize("program", CASES, ids=dynamic.name_of)
on_gpu = functools.partial(tw.jit, target=SMALL_GPU)


@each_program
def test_the_small_size_equals_numpy(program):
    assert_equals_numpy(
        program, maker(program, CASES[program][1][0]), target="cuda" if machines.has_gpu() else SMALL_GPU
    )


@each_program
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_odd_sizes_equal_numpy(program, is_dynamic):
    assert_equals_numpy(
        program, maker(program, SIZES[program.__name__]), target=SMALL_GPU, dynamic=is_dynamic
    )


@each_program
def test_bfloat16_is_as_close_to_float32_as_its_digits_allow(program):
    size = (2, 192, 16) if "flash" in program.__name__ else SIZES[program.__name__]
    narrow = [x.astype(BF16) if x.dtype == F32 else x for x in maker(program, size)()]
    wide = [x.astype(F32) if x.dtype == BF16 else x.copy() for x in narrow]
    for got, wanted in zip(
        outputs(on_gpu(program)(*narrow), narrow), outputs(program(*wide), wide), strict=True
    ):
        assert np.linalg.norm(got.astype(float) - wanted) <= 0.02 * np.linalg.norm(wanted)


@each_program
def test_it_compiles_for_sm_90(program, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    arguments = maker(program, CASES[program][1][1])()
    module = tw.jit(program, target=machines.H100).compile(*arguments)._compiled.module
    loaded = Loaded(module)
    for entry in module.entries:
        pointers = [place for place, kind in enumerate(entry.signature.values()) if kind.startswith("*")]
        assert ".target sm_90" in loaded.build(entry, pointers, H100).asm["ptx"]


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
@pytest.mark.parametrize(("program", "size"), [(causal_attention, (2, 192, 32)), (gated_mlp, (70, 64, 144))])
def test_16_bit_factors_go_to_the_tensor_cores(program, size, dtype):
    compiled = assert_equals_numpy(
        program, lambda: [x.astype(dtype) for x in maker(program, size)()], 2e-2, target=SMALL_GPU
    )
    assert "tl.dot" in compiled.source()
    assert "bf16x6" not in compiled.source()


@pytest.mark.parametrize("dtypes", [(F32, F32), (F32, BF16), (BF16, F32), (F16, F32)], ids=str)
@pytest.mark.parametrize("least_uses", [1, 60, 1000], ids=["both split ahead", "one", "neither"])
def test_float32_products_keep_all_their_digits(dtypes, least_uses, monkeypatch):
    monkeypatch.setattr(splitting, "LEAST_PRODUCTS", 0)
    monkeypatch.setattr(splitting, "LEAST_USES", least_uses)
    rng = np.random.default_rng(0)
    a, b = (
        rng.standard_normal(shape).astype(t) for shape, t in zip([(64, 512), (512, 48)], dtypes, strict=True)
    )
    exact = a.astype(float) @ b.astype(float)
    assert np.abs(on_gpu(np.matmul)(a, b) - exact).max() <= 3 * np.abs(a @ b - exact).max()
    a[3, 5], b[5, 7], b[9, 2] = np.inf, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(on_gpu(np.matmul)(a, b), a @ b, atol=1e-3)


@pytest.mark.skipif(not machines.has_gpu(), reason="it tries the GPU's assembler")
@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)
@pytest.mark.parametrize("width", [9, 16, 32, 64])
@pytest.mark.parametrize("tile", [(64, 32), (64, 64), (128, 64)], ids=str)
def test_chained_products_of_every_width(dtype, width, tile):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal(shape).astype(dtype) for shape in ((150, 20), (170, 20), (170, width)))
    assert_equals_numpy(masked_attention(-30, 5), lambda: [q, k, v], 3e-2, target=SMALL_GPU, tile=tile)


@pytest.mark.parametrize("driver", [12, 13])
def test_a_faulty_assembler_gets_no_product_from_registers(driver, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(assembling, "MENDED_PTX", (99, 0))
    q = np.ones((128, 32), np.float16)
    module = tw.jit(causal_attention, machines.H100, tile=64).compile(q, q, q)._compiled.module
    kernel = Loaded(module).build(module.entries[0], [], H100._replace(driver=driver))
    is_mended = driver == 13 and assembling.mended_assembler() is not None
    assert assembling.is_at_risk(kernel.asm["ptx"]) == is_mended == bool(kernel.metadata.ptx_options)
    assert "mma" in kernel.asm["ptx"]


def test_tf32_must_be_asked_for():
    a = np.ones((128, 128), np.float32)
    plain, fast = (tw.jit(np.matmul, "cuda", precision=p).compile(a, a).source() for p in (None, "fast"))
    assert "tf32" not in plain
    assert "tf32" in fast


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
@pytest.mark.parametrize("terms", [12, 70])
def test_int8_products(dtype, terms):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 70, terms), np.int8)
    compiled = assert_equals_numpy(
        lambda a, b: (a.astype(dtype) @ b.astype(dtype).T) // 3, lambda: [a, b], target=SMALL_GPU
    )
    assert "tl.dot" in compiled.source()


@pytest.mark.parametrize("name", edge_cases.KINDS)
def test_edge_cases(name):
    for variant in edge_cases.variants(name)[: None if machines.has_gpu() else 1]:
        edge_cases.check(name, variant, target="cuda" if machines.has_gpu() else SMALL_GPU)


@pytest.mark.parametrize("case", HARD_CASES)
def test_hard_values(case):
    assert_equals_numpy(*HARD_CASES[case], target=SMALL_GPU)


@pytest.mark.parametrize("name", test_examples.KERNELS)
def test_serving_kernels(name):
    example, kernel, fixed, sizes = test_examples.KERNELS[name]
    compiled = on_gpu(kernel)
    for varying in sizes[2:]:
        test_examples.check(
            compiled, kernel, example.make_inputs(np.random.default_rng(0), **fixed, **varying)
        )


@pytest.mark.parametrize(
    "function",
    [dynamic.first_and_last, dynamic.empty_at_first, dynamic.growing, dynamic.through_an_empty_selection],
    ids=dynamic.name_of,
)
def test_a_symbolic_program_runs_at_any_size(function):
    fast = on_gpu(function, dynamic=True)
    for rows in (11, 0, 1, 2):
        dynamic.check(fast, lambda rows=rows: dynamic.matrices(rows))


@pytest.mark.parametrize("scatter", dynamic.SCATTERS, ids=dynamic.name_of)
def test_an_index_out_of_range_names_its_line_and_is_not_written(scatter):
    fast, memory, rows = on_gpu(scatter), np.zeros((60, 19), np.float32), dynamic.matrices(20)[0]
    for bad in (40, -41, 1 << 61):
        with pytest.raises(IndexError, match=dynamic.line_with("places", scatter)):
            fast(memory[10:50], rows, np.where(np.arange(20) == 11, bad, np.arange(20)))
    assert not np.delete(memory, [10 + row for row in range(20) if row != 11], 0).any()
    dynamic.check(fast, lambda: [np.zeros((40, 19), np.float32), rows, np.arange(20)])


def add_at(total, places, values):
    np.add.at(total, places, values)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
@pytest.mark.parametrize("ufunc", [np.add, np.minimum])
def test_a_scatter_combines_16_bit_floats(ufunc, dtype):
    assert_equals_numpy(
        lambda *arguments: ufunc.at(*arguments),
        lambda: [np.array([20, -1], dtype), np.array([0, 0, 1]), np.array([1, -2, -3], dtype)],
        target=SMALL_GPU,
    )


def assign_at(total, places, values):
    total[places] = values


@pytest.mark.parametrize("function", [add_at, assign_at], ids=dynamic.name_of)
@pytest.mark.parametrize(
    ("dtype", "row"), [(np.float32, ()), (np.float32, (5,)), (np.int32, ()), (np.int8, ())]
)
def test_points_that_collide_keep_their_order(function, dtype, row):
    rng = np.random.default_rng(0)
    places, values = rng.integers(0, 17, 300), (rng.standard_normal((300, *row)) * 9).astype(dtype)
    assert_equals_numpy(function, lambda: [np.zeros((20, *row), dtype), places, values], 0, target="cuda")


@pytest.mark.parametrize("shape", [(5, 37), (2, 2500 if machines.has_gpu() else 50)], ids=str)
def test_sorts_are_stable(shape, monkeypatch):
    monkeypatch.setattr(sorting, "LONGEST_COUNTED", 40)
    keys = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
    keys[:, ::7] = np.nan
    assert_equals_numpy(
        lambda x: (np.argsort(x, kind="stable"), np.cumsum(x > 0, -1)), lambda: [keys], target=SMALL_GPU
    )


@pytest.mark.parametrize("row", [(), (3,)], ids=str)
def test_long_scans_and_scatters_are_shared_among_cores(row):
    def function(total, places, values):
        total[places] = values[: len(places)]
        return np.cumsum(values, 0), np.bincount(places.ravel(), minlength=900)

    rng = np.random.default_rng(0)
    places, values = rng.integers(0, 900, 5000), rng.integers(0, 99, (33_000, *row))
    program = assert_equals_numpy(
        function, lambda: [np.ones((1000, *row), int), places, values], target=SMALL_GPU
    )
    assert "rivals" not in program.source()
    assert "before" in program.ir("tile")


def relax(x, tolerance):
    steps = 0
    while np.abs(x - x.mean()).max() > tolerance:
        x = 0.5 * (x + x[::-1].T) * 0.7
        steps += 1
    return x, steps


def test_a_loop_on_values_stays_on_the_device():
    x = np.random.default_rng(0).standard_normal((200, 200), np.float32)
    module = assert_equals_numpy(relax, lambda: [x, 0.3], target=SMALL_GPU)._compiled.module
    assert not module.waits
    assert any(entry.cooperative for entry in module.entries)


def test_offsets_past_32_bits():
    x = np.lib.stride_tricks.as_strided(
        np.zeros(1, np.int8), (1 << 17, 1 << 16), (1 << 16, 1), writeable=False
    )
    assert "tl.int64" in tw.jit(lambda x: x.max(1), "cuda").compile(x).source()


def test_names_stay_text():
    def function(tl, **others):
        return tl + sum(others.values())

    others = {'a"\nimport os #': np.ones(3), "range": np.ones(3), "é": np.ones(3), "gpu": np.ones(3)}
    np.testing.assert_array_equal(on_gpu(function)(np.ones(3), **others), np.full(3, 5.0))


@pytest.mark.skipif(machines.has_gpu(), reason="needs a computer without a GPU")
def test_without_a_gpu_it_compiles_and_says_why_it_cannot_run(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET")
    program = tw.jit(np.exp, "cuda").compile(np.ones(3))
    assert "@triton.jit" in program.source()
    with pytest.raises(tw.CompileError, match="needs an NVIDIA GPU"):
        program(np.ones(3))


@pytest.mark.parametrize("seed", range(60 if machines.has_gpu() else 36))
def test_a_random_program_equals_numpy(seed):
    check_seed("cuda", seed)


@pytest.mark.parametrize("seed", range(20 if machines.has_gpu() else 10))
def test_random_control_flow_equals_numpy(seed):
    check_seed("cuda", seed, steers=True)

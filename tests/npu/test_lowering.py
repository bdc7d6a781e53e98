"""What planning and lowering decide, and the programs that take their rarer paths."""

import dataclasses
import inspect

import ml_dtypes
import numpy as np
import pytest
from npu.assembler import assemble

import tilewright as tw
from benchmarks.programs import causal_attention, flash_attention, gelu, linear_gelu, softmax
from examples import linear_attention
from tests.fuzz.seeded import check_seed
from tests.npu.chips import REAL, SMALL, on
from tests.programs import test_hard_values
from tests.programs.comparing import assert_close, assert_equals_numpy
from tests.programs.test_hard_values import normal
from tilewright.ir.statements import walk
from tilewright.machine import Memory
from tilewright.npu.isa import Instruction

OLD, NEW = REAL
# The simulator's scalar pipe would take long over 200,000 remainders. The products still pass 32 bits.
HARD_VALUES = test_hard_values.CASES | {
    "chained remainders": (
        lambda x: x + test_hard_values.remainders(len(x)),
        lambda: [np.zeros(900, np.int64)],
    )
}


def routines(program):
    return list(program._compiled.routines.values())


def instructions(program):
    bodies = (body for routine in routines(program) for body in routine.bodies.values())
    return [statement for body in bodies for statement in walk(body) if isinstance(statement, Instruction)]


def paths(program):
    return {instruction.path for instruction in instructions(program)}


def uses_scalar_stores(program):
    return any(instruction.opcode.name == "write" for instruction in instructions(program))


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_lowering.py:{next(n for n, line in enumerate(lines, first) if text in line)}:"


@pytest.mark.parametrize("case", HARD_VALUES)
def test_hard_values_equal_numpy(case):
    assert_equals_numpy(*HARD_VALUES[case], target=SMALL[len(case) % 2])


@pytest.mark.parametrize("seed", range(24))
def test_random_programs(seed):
    check_seed("npu", seed)


@pytest.mark.parametrize("seed", [16, 20, 24, 396])
def test_random_control_flow(seed):
    check_seed("npu", seed, steers=True)


def copied_half_written(x):
    held = np.empty((2 * len(x), x.shape[1]), x.dtype)
    held[: len(x)] = x
    return np.where(np.arange(len(held))[:, None] < len(x), held.copy(), 0).sum(0)


def written_twice_in_one_place(x):
    held = np.empty((2, *x.shape), x.dtype)
    held[0] = x
    held[0] = 2 * x
    return np.where(np.arange(2)[:, None, None] < 1, held, 0)


def read_as_it_is_filled(x):
    out = np.empty_like(x)
    for row in range(len(x)):
        out[row] = x[row] + np.where(np.arange(len(x))[:, None] < row, out, 0).sum(0)
    return out


def padded_in_each_run(x):
    out = np.empty_like(x)
    for row in range(len(x)):
        padded = np.empty(80, x.dtype)
        padded[: x.shape[1]] = x[row]
        out[row] = np.where(np.arange(80) < x.shape[1], 2 * padded, 0).sum()
    return out


@pytest.mark.parametrize(
    "function", [copied_half_written, written_twice_in_one_place, read_as_it_is_filled, padded_in_each_run]
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_unwritten_part_of_an_empty_array_may_be_read(function, dynamic):
    assert_equals_numpy(function, lambda: normal((7, 40)), target=OLD, dynamic=dynamic)


@pytest.mark.parametrize("join", [np.concatenate, np.stack, np.hstack])
def test_what_is_written_in_full_is_not_zeroed_first(join):
    fast = tw.jit(lambda a, b: np.cumsum(join([a, b, a]), 0), target=OLD, dynamic=True)
    assert "= 0.0" not in fast.compile(*normal((7, 40), (7, 40))).ir("tile")


def promoting(x, counts):
    doubled = x * 2
    return doubled * counts + 1


def test_float64_is_refused_at_the_line_that_promotes():
    with pytest.raises(tw.CompileError, match=f"{line_of(promoting, '* counts')} this promotes .* float64"):
        tw.jit(promoting, target=OLD)(np.ones(9, np.float32), np.ones(9, np.int32))
    with pytest.raises(tw.CompileError, match=f"{line_of(promoting, 'x * 2')} x is an array of float64"):
        tw.jit(promoting, target=OLD)(np.ones(9), np.ones(9, np.int32))


def decayed(x, rate):
    x = x * (1 - rate) + rate**0.5
    for step in range(len(x)):
        x[step] *= rate**step
    return x


def test_python_floats_are_computed_by_the_control_processor():
    fast = tw.jit(decayed, target=OLD)
    (x,) = normal((5, 70))
    for rate in (0.9, 0.25):
        assert_close([fast(x, rate)], [decayed(x, rate)])
    assert fast.compilations == 1
    assert "f64" not in fast.compile(x, 0.5).source()


@pytest.mark.parametrize("pick", [lambda x, at: x[at], lambda x, at: x[0, at], lambda x, at: x[at[1]] @ x])
def test_an_index_out_of_range_raises(pick):
    fast, (x,) = tw.jit(pick, target=OLD), normal((20, 20))
    assert_close([fast(x, np.array([3, -20, 19]))], [pick(x, np.array([3, -20, 19]))])
    with pytest.raises(IndexError, match="out of bounds"):
        fast(x, np.array([3, 20, 19]))


def test_int64_is_narrowed_where_its_bounds_allow():
    def arguments():
        return [normal((9, 300))[0], np.arange(2700).reshape(9, 300) << 40]

    bounded = assert_equals_numpy(
        lambda x, n: (x.argmax(1), (x > 0).sum(1)), arguments, target=OLD, tile=(4, 300)
    )
    assert not uses_scalar_stores(bounded)
    assert uses_scalar_stores(assert_equals_numpy(lambda x, n: n + 1, arguments, target=OLD))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int8])
def test_narrow_factors_go_to_the_cube_as_they_are(dtype):
    wide = np.int32 if dtype is np.int8 else np.float32
    program = assert_equals_numpy(
        lambda a, b: a.astype(wide) @ b.astype(wide).T,
        lambda: [(x * 20).astype(dtype) for x in normal((70, 300), (50, 300))],
        tolerance=1e-2,
        target=SMALL[0],
        tile=(32, 32),
    )
    assert {i.sources[-1].dtype for i in instructions(program) if i.pipe == "M"} == {np.dtype(dtype)}
    assemble(program.source(), OLD)


def test_sums_are_rounded_on_their_way_out_of_the_cube():
    def arguments():
        return [x.astype(np.float16) for x in normal((70, 40), (40, 50))]

    program = assert_equals_numpy(lambda a, b: a @ b, arguments, tolerance=2e-3, target=OLD)
    assert [routine.vector for routine in routines(program)] == [None]


def test_the_given_tile_is_the_cubes():
    a = np.empty((512, 512), np.float16)
    product = tw.jit(lambda a, b: np.matmul(a, b, dtype=np.float32), target=NEW, tile=(64, 128, 32))
    steps = [i for i in instructions(product.compile(a, a.copy())) if i.pipe == "M"]
    assert {(*step.target.shape, step.sources[-1].rows) for step in steps} == {(64, 128, 32)}


def test_a_shared_operand_stays_in_l1():
    a, b = normal((128, 256), (256, 2048))
    program = assert_equals_numpy(lambda a, b: a @ b, lambda: [a, b], target=OLD, tile=(128, 2048))
    assert program.profile(a, b).bytes_moved["GM->L1"] == a.nbytes + b.nbytes


def test_panels_spare_dram_what_l2_cannot_hold():
    a, b = normal((256, 64), (64, 2048))
    chip = dataclasses.replace(SMALL[0], memories=(SMALL[0].nearest, Memory("L2", b.nbytes // 2, 59)))
    program = assert_equals_numpy(lambda a, b: a @ b, lambda: [a, b], target=chip, tile=(32, 64))
    # Row by row, the eight rows of tiles would fetch all of b at least four times.
    assert program.profile(a, b).bytes_moved["DRAM->L2"] < 2.5 * b.nbytes
    assert [len(routine.bypassed) for routine in routines(program)] == [1]


@pytest.mark.parametrize("buffers", [0, 1, 2])
def test_every_level_of_the_buffer_plan_is_right(buffers):
    arguments = normal(*[(50, 333)] * 5)
    assert_equals_numpy(
        lambda a, b, c, d, e: a * b + c * d + e, lambda: arguments, target=SMALL[0], buffers=buffers
    )


def test_fewer_buffers_allow_a_larger_tile():
    def tiles(buffers):
        fast = tw.jit(lambda a, b, c, d, e: a * b + c * d + e, target=OLD, buffers=buffers)
        return fast.compile(*np.empty((5, 1 << 22), np.float32))._compiled.tasks.launches[0].call.tiles

    assert tiles(0) < tiles(2)


@pytest.mark.parametrize("tile", [None, 1, 4096])
def test_rows_longer_than_ub_are_cut_into_strips(tile):
    assert_equals_numpy(softmax, lambda: normal((3, 9000)), target=SMALL[0], tile=tile and (tile, 9000))


@on(REAL)
def test_mixed_blocks_use_both_vector_cores_and_the_chips_own_paths(chip):
    program = assert_equals_numpy(flash_attention, lambda: normal(*[(8, 128, 32)] * 3), target=chip)
    (routine,) = routines(program)
    assert routine.cube and routine.vector and routine.half is not None
    layer = assert_equals_numpy(linear_gelu, lambda: normal((64, 32), (64, 32), 64), target=chip, tile=32)
    assert ("UB->L1" in paths(program), "L0C->UB" in paths(layer)) == (chip is NEW, chip is NEW)


def summed_in_chunks(x, counts):
    out = np.zeros_like(x[:, :16])
    for row in range(len(x)):
        for chunk in range(counts[row]):
            out[row] += x[row, chunk * 16 : chunk * 16 + 16].sum()
    return out


def test_a_counter_that_might_overflow_keeps_its_loop_on_the_cores():
    program = assert_equals_numpy(summed_in_chunks, lambda: [*normal((9, 64)), np.arange(9) % 5], target=OLD)
    assert "for each tile t < 9:" in program.ir("tile")


@pytest.mark.parametrize("factor", [16, -16])
def test_a_product_of_integers_raises_just_where_it_outgrows_int64(factor):
    fast = tw.jit(lambda n: np.int64(int(n[0]) * factor), target=OLD)
    for sign in (1, -1):
        assert fast(np.array([sign * (2**59 - 1)])) == sign * (2**59 - 1) * factor
        with pytest.raises(OverflowError):
            fast(np.array([sign * (2**59 + 1)]))


def test_only_the_950_chains_vectors():
    old, new = (tw.jit(gelu, target=chip).compile(*normal(5000)) for chip in REAL)
    assert not any(instruction.chained for instruction in instructions(old))
    assert sum(instruction.chained for instruction in instructions(new)) >= 8


@pytest.mark.parametrize(
    ("program", "shapes"),
    [
        (softmax, lambda m, n: [(m, n)]),
        (linear_gelu, lambda m, n: [(m, n), (m + 9, n), m + 9]),
        (causal_attention, lambda m, n: [(2, n, m)] * 3),
    ],
)
def test_one_program_serves_every_size(program, shapes):
    fast = tw.jit(program, target=OLD, dynamic=True)
    for size in ((21, 50), (12, 67), (3, 7)):
        arguments = normal(*shapes(*size))
        assert_close([fast(*arguments)], [program(*arguments)])
    assert fast.compilations == 1
    assemble(fast.compile(*arguments).source(), OLD)


def test_deeply_nested_functions_are_split():
    def nested(x):
        for _ in (1,) * 12:
            x = np.arcsinh(x)
        return x

    program = assert_equals_numpy(nested, lambda: normal(70), target=OLD)
    assert program.ir("tile").count("= arcsinh(") == 3


def test_products_of_chunks_whose_length_only_a_task_can_tell():
    def arguments():
        return linear_attention.make_inputs(np.random.default_rng(0), sequences=3, tokens=90, heads=1, d=4)

    assert_equals_numpy(linear_attention.linear_attention, arguments, target=OLD, dynamic=True)


def shifted_and_wrapped(rows, small):
    rows[1:] = rows[:-1]
    return small * small + 1


def test_the_assembler_accepts_what_is_computed_in_place():
    def arguments():
        return [np.arange(408).reshape(24, 17), np.arange(200, dtype=np.uint8)]

    assemble(assert_equals_numpy(shifted_and_wrapped, arguments, target=NEW).source(), NEW)

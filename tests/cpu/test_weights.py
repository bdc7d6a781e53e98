"""Constant weights: folded, packed and narrowed, with the results that NumPy gives."""

import ml_dtypes
import numpy as np
import psutil
import pytest
from machines import HOST, MACHINES
from programs.comparing import assert_equals_numpy

import tilewright as tw
from tilewright import layers
from tilewright.cpu import machines
from tilewright.cpu.maths.support import converts_float16
from tilewright.cpu.weights.copies import Copies
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import buffers_in
from tilewright.ir.statements import assignments

each_machine = pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def constants(program):
    return [b for b in buffers_in(program._compiled.tasks.body) if b.space == "constant"]


def packed(program):
    return [buffer for buffer in constants(program) if buffer.packed]


@each_machine
@pytest.mark.parametrize("m, k, n", [(1, 70, 100), (2, 9, 16), (7, 64, 33), (50, 130, 70), (301, 5, 17)])
def test_a_product_with_constant_weights(machine, m, k, n):
    weight, bias = tw.constant(normal(n, k, seed=1)), tw.constant(normal(n))
    program = assert_equals_numpy(
        lambda x: np.maximum(x @ weight.T + bias, 0), lambda: [normal(m, k)], target=machine
    )
    assert len(packed(program)) == 1


@pytest.mark.parametrize("rows", range(1, 14))
def test_every_strip_height_with_one_program(rows):
    np.testing.assert_allclose(symbolic(normal(rows, 37)), normal(rows, 37) @ WEIGHT, 1e-4, 1e-4)


WEIGHT = tw.constant(normal(37, 50, seed=1))
symbolic = tw.jit(lambda x: x @ WEIGHT, dynamic=True)
STACK = tw.constant(normal(3, 40, 24, seed=1))

ARRANGEMENTS = {
    "on the left": (lambda x: WEIGHT.T @ x, (37, 21)),
    "sliced and reversed": (lambda x: x @ WEIGHT[30:2:-2, 5:45], (9, 14)),
    "a batch of weights": (lambda x: x @ STACK, (3, 11, 40)),
    "two summed axes": (lambda x: np.einsum("iab,abj->ji", x, STACK), (11, 3, 40)),
    "computed rows": (lambda x: np.tanh(x).T @ WEIGHT, (37, 13)),
    "in a softmax": (lambda x: layers.softmax(x @ WEIGHT) @ WEIGHT.T, (40, 37)),
    "twice": (lambda x: (x @ WEIGHT) * (x[::-1] @ WEIGHT), (8, 37)),
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
@pytest.mark.parametrize(
    "options", [{}, {"tile": 5}, {"target": MACHINES[1]}], ids=["host", "tiles", "cramped"]
)
def test_arrangements_of_weights(name, options):
    function, shape = ARRANGEMENTS[name]
    assert packed(assert_equals_numpy(function, lambda: [normal(*shape)], **options))


@each_machine
@pytest.mark.parametrize("narrow", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("rows", [1, 27])
def test_weights_that_fit_16_bits_are_kept_so(machine, narrow, rows):
    weight = tw.constant(normal(40, 300, seed=1).astype(narrow).astype(np.float32))
    program = assert_equals_numpy(lambda x: x @ weight.T, lambda: [normal(rows, 300)], target=machine)
    is_slow = narrow is np.float16 and not converts_float16(machine)
    assert [buffer.dtype for buffer in packed(program)] == [np.float32 if is_slow else narrow]


def test_one_weight_that_needs_32_bits_keeps_them_all_so():
    values = normal(40, 64).round()
    values[-1, -1] = 1 + 2**-20
    weight, x = tw.constant(values), np.eye(64, dtype=np.float32)[-1:]
    np.testing.assert_array_equal(tw.jit(lambda x: x @ weight.T)(x), x @ values.T)


@each_machine
@pytest.mark.parametrize("dtype, k", [(np.uint8, 130), (np.int8, 64), (np.int8, 7)])
def test_integer_weights(machine, dtype, k):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    x = random.integers(limits.min, limits.max, (23, k), dtype, True)
    weight = tw.constant(random.integers(-128, 128, (k, 45), np.int8))
    zero = tw.constant(random.integers(-128, 128, 45, np.int8))
    program = assert_equals_numpy(
        lambda x: layers.integer_matmul(x, weight, x[0, 0], zero), lambda: [x], target=machine
    )
    assert [buffer.dtype for buffer in packed(program)] == [np.int32 if k % 2 else np.int16]


@each_machine
@pytest.mark.parametrize("transposed", [False, True])
def test_integer_weights_that_are_arguments(machine, transposed):
    random = np.random.default_rng(0)
    x, weight = random.integers(0, 256, (200, 70), np.uint8), random.integers(-128, 128, (70, 45), np.int8)
    weight = np.asfortranarray(weight) if transposed else weight
    assert_equals_numpy(layers.integer_matmul, lambda: [x, weight], target=machine)


@pytest.mark.parametrize("frozen", [True, False])
def test_bytes_are_multiplied_in_pairs(frozen):
    weight = np.ones((256, 256), np.int8)
    fast = tw.jit(layers.integer_matmul, machines.AVX2)
    program = fast.compile(np.ones((256, 256), np.uint8), tw.constant(weight) if frozen else weight)
    assert "vpmaddwd" in program._compiled.assembly()


@pytest.mark.parametrize("widths", [1, [(0, 0), (2, 0), (1, 3)], [(0, 1), (0, 0), (0, 0)]])
def test_padding_writes_only_its_border(widths):
    program = assert_equals_numpy(
        lambda x: np.pad(x * 2, widths, constant_values=7), lambda: [normal(4, 12, 20)], target=MACHINES[1]
    )
    fills = [s for s in assignments(program._compiled.levels["tile"].body) if not s.loads]
    assert len(fills) == np.count_nonzero(np.broadcast_to(widths, (3, 2)))


@each_machine
@pytest.mark.parametrize("frozen", [True, False])
def test_a_residual_network(machine, frozen):
    shapes = (32, 3, 5, 5), (32, 32, 1, 1), (32, 16, 3, 3), (32, 1, 3, 3), (32,), (32,)
    weights = [normal(*shape, seed=place) / 5 for place, shape in enumerate(shapes)]
    fixed = list(map(tw.constant, weights))

    def network(x, *given):
        stem, pointwise, grouped, depthwise, mean, spread = given or fixed
        x = layers.batch_norm(layers.convolution(x, stem, None, 2, 2), mean, spread * spread + 1)
        x = layers.max_pool(np.maximum(x, 0), (3, 3), 2, 1)
        y = layers.convolution(layers.convolution(x, pointwise, mean), grouped, None, 1, 1, 1, 2)
        return x + layers.convolution(y, depthwise, None, 1, 1, 1, 32)

    arguments = [normal(2, 3, 27, 30), *weights * (not frozen)]
    program = assert_equals_numpy(network, lambda: arguments, target=machine)
    assert ("sqrt" in program.ir("tile")) != frozen


def test_windows_are_read_in_place():
    weight = tw.constant(normal(32, 32, 3, 3))
    program = tw.jit(lambda x: layers.convolution(x, weight, padding=1), HOST).compile(normal(1, 32, 20, 20))
    scratch = max(launch.call.block.scratch_bytes for launch in program._compiled.tasks.launches)
    assert scratch <= normal(32, 20, 20).nbytes


def test_programs_share_a_packed_copy():
    fast = tw.jit(lambda x: x @ WEIGHT, dynamic=False)
    (first,), (second,) = (packed(fast.compile(normal(rows, 37))) for rows in (40, 50))
    assert first.data is second.data


def test_folding_never_makes_a_constant_larger():
    row = tw.constant(normal(300))
    program = assert_equals_numpy(
        lambda x: x * np.exp(row[:, None] - np.sqrt(row * row)), lambda: [normal(300, 300)]
    )
    assert max(buffer.data.size for buffer in constants(program)) == 300
    assert "sqrt" not in program.ir("tile")


@pytest.mark.parametrize("mode, stays", [("r", False), ("c", True)])
def test_only_a_read_only_file_gives_up_its_pages(tmp_path, mode, stays):
    normal(512, 512).tofile(path := tmp_path / "weights")
    data = np.memmap(path, np.float32, mode, shape=(512, 512))
    buffer = Buffer("weights", "constant", data.dtype, data.shape, data=data)
    copy = Copies(64).of(buffer, data, "whole", data.copy)
    (mapping,) = (each for each in psutil.Process().memory_maps() if each.path == str(path))
    assert (mapping.rss > 0) == stays
    np.testing.assert_array_equal(data, copy)


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("rank", [2, 3])
def test_a_small_symbolic_image_needs_little_scratch(frozen, rank):
    weight = (tw.constant if frozen else np.array)(normal(24, 24, *[3] * rank))
    fast = tw.jit(lambda x: layers.transposed_convolution(x * x, weight, None, 2), dynamic=True)
    tasks = fast.compile(normal(2, 24, *range(3, 3 + rank)))._compiled.tasks
    assert max(launch.call.block.scratch_bytes for launch in tasks.launches) < 64 << 20


@pytest.mark.parametrize(("channels", "taps", "outputs"), [(3, 7, 20), (37, 3, 33)])
def test_filters_that_are_arguments_are_packed_on_the_way(channels, taps, outputs):
    def layer(x, w):
        return layers.convolution(x * 2, w, None, 2, taps // 2).mean((2, 3))

    program = assert_equals_numpy(
        layer, lambda: [normal(1, channels, 13, 11), normal(outputs, channels, taps, taps)], 1e-3
    )
    assert "panel_products" in program.source()

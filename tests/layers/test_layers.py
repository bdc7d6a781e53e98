"""Each layer against PyTorch, on plain arrays and compiled."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import tilewright as tw
from tilewright import layers


def normal(*shapes, seed=0):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def assert_equals_torch(ours, theirs, arrays, tolerance=2e-5, **options):
    expected = theirs(*map(torch.from_numpy, arrays)).numpy()
    for run in (ours, tw.jit(ours, **options)):
        actual = run(*arrays)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual, expected, tolerance, tolerance)


CONVOLUTIONS = [
    ((2, 3, 11), (4, 3, 3), 2, 1, 1, 1),
    ((1, 16, 9, 10), (24, 16, 3, 3), 1, 1, 1, 1),
    ((2, 32, 7, 7), (20, 32, 1, 1), 2, 0, 1, 1),
    ((1, 3, 20, 17), (16, 3, 7, 5), (2, 1), (3, 2), 1, 1),
    ((2, 6, 9, 8), (4, 3, 3, 2), (1, 2), (2, 0), (2, 1), 2),
    ((1, 24, 8, 8), (24, 1, 3, 3), 1, 1, 1, 24),
    ((1, 5, 8, 8), (10, 1, 3, 3), 2, 1, 1, 5),
    ((1, 2, 5, 6, 7), (3, 2, 2, 3, 2), (1, 2, 1), 1, 1, 1),
]


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(case):
    image, weight, *geometry = case
    assert_equals_torch(
        lambda *arrays: layers.convolution(*arrays, *geometry),
        lambda *tensors: getattr(functional, f"conv{len(image) - 2}d")(*tensors, *geometry),
        normal(image, weight, weight[0]),
    )


def test_convolution_with_uneven_padding_and_symbolic_sizes():
    assert_equals_torch(
        lambda x, w: layers.convolution(x, w, None, 2, [(0, 1), (2, -1)]),
        lambda x, w: functional.conv2d(functional.pad(x, (2, -1, 0, 1)), w, None, 2),
        normal((2, 4, 9, 10), (5, 4, 3, 3)),
        dynamic=True,
    )


@pytest.mark.parametrize(
    "stride, padding, dilation, groups, extra",
    [(2, 1, 1, 1, 1), (1, 3, 1, 2, 0), (3, 0, 2, 2, 2), (3, 1, 1, 2, 2), (5, 0, 1, 1, 0)],
)
def test_transposed_convolution(stride, padding, dilation, groups, extra):
    assert_equals_torch(
        lambda *arrays: layers.transposed_convolution(*arrays, stride, padding, dilation, groups, extra),
        lambda *tensors: functional.conv_transpose2d(*tensors, stride, padding, extra, groups, dilation),
        normal((2, 4, 6, 7), (4, 3, 3, 2), 3 * groups),
    )


def test_weights_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="don't fit an image"):
        layers.convolution(*normal((1, 4, 5, 5), (2, 3, 1, 1)))


@pytest.mark.parametrize(
    "geometry", [(2, 1, 1, False), (2, 0, 1, True), (3, 1, 1, True), ((1, 2), 1, 2, True)]
)
def test_max_pool(geometry):
    def theirs(x):
        return functional.max_pool2d(x, (3, 2), *geometry, return_indices=True)

    arrays = [x.round() for x in normal((2, 3, 8, 9))]
    assert_equals_torch(lambda x: layers.max_pool(x, (3, 2), *geometry), lambda x: theirs(x)[0], arrays)
    assert_equals_torch(
        lambda x: layers.max_pool_places(x, (3, 2), *geometry), lambda x: theirs(x)[1], arrays
    )


@pytest.mark.parametrize("ceil", [False, True])
@pytest.mark.parametrize("counts_padding", [False, True])
def test_average_pool(ceil, counts_padding):
    assert_equals_torch(
        lambda x: layers.average_pool(x, (3, 2), 2, 1, 1, ceil, counts_padding),
        lambda x: functional.avg_pool2d(x, (3, 2), 2, 1, ceil, counts_padding),
        normal((2, 3, 8, 9)),
        dynamic=ceil,
    )


ONE_OPERAND = {
    "erf": (layers.erf, torch.erf),
    "erfc": (layers.erfc, torch.erfc),
    "sigmoid": (layers.sigmoid, torch.sigmoid),
    "silu": (layers.silu, functional.silu),
    "gelu": (layers.gelu, functional.gelu),
    "tanh gelu": (lambda x: layers.gelu(x, True), lambda x: functional.gelu(x, approximate="tanh")),
    "softmax": (lambda x: layers.softmax(x, 1), lambda x: x.softmax(1)),
    "log_softmax": (layers.log_softmax, lambda x: x.log_softmax(-1)),
}


@pytest.mark.parametrize("name", ONE_OPERAND)
def test_activation(name):
    assert_equals_torch(*ONE_OPERAND[name], normal((3, 5, 7)))


def test_normalisations():
    x, weight, bias, mean, spread = normal((2, 6, 5, 6), 6, 6, 6, 6)
    assert_equals_torch(
        layers.layer_norm, lambda x, w, b: functional.layer_norm(x, [6], w, b), [x, weight, bias]
    )
    assert_equals_torch(layers.rms_norm, lambda x, w: functional.rms_norm(x, [6], w, 1e-5), [x, weight])
    assert_equals_torch(layers.batch_norm, functional.batch_norm, [x, mean, spread**2, weight, bias])
    assert_equals_torch(
        lambda x, w, b: layers.group_norm(x, 3, w, b),
        lambda x, w, b: functional.group_norm(x, 3, w, b),
        [x, weight, bias],
    )


@pytest.mark.parametrize("heads", [6, 2, 1])
@pytest.mark.parametrize("kind", ["causal", "boolean", "additive"])
def test_attention(heads, kind):
    *arrays, mask = normal(
        (2, 6, 9, 8), (2, heads, 11, 8), (2, heads, 11, 4), (2, 6 if heads > 1 else 1, 9, 11)
    )
    mask[0, :, 3] = -np.inf
    masks = {"causal": [], "boolean": [mask > 0], "additive": [mask]}[kind]
    assert_equals_torch(
        lambda *arrays: layers.attention(*arrays, causal=not masks),
        lambda *all: functional.scaled_dot_product_attention(*all, is_causal=not masks, enable_gqa=True),
        [*arrays, *masks],
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integer_matmul(dtype):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    left, zero = (random.integers(limits.min, limits.max, (37, n), dtype, True) for n in (131, 1))
    right = random.integers(-128, 128, (131, 45), np.int8)
    assert_equals_torch(layers.integer_matmul, lambda a, b: a.int() @ b.int(), [left, right], 0)
    assert_equals_torch(
        layers.integer_matmul, lambda a, b, z: (a.int() - z) @ b.int(), [left, right, zero], 0
    )


def test_many_symbolic_axes_reserve_little_memory():
    def spread(x, weight):
        return layers.transposed_convolution(x, weight, None, 2, 1, 1, 1, 1)

    x, weight = np.ones((1, 1, 4, 3, 4), np.float32), np.ones((1, 2, 3, 4, 5), np.float32)
    np.testing.assert_array_equal(tw.jit(spread, dynamic=True)(x, weight), spread(x, weight))

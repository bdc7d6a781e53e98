import ml_dtypes
import numpy as np
import pytest

import tilewright as tw


def source_of(index, shape, blocks, crops):
    """Where in the batched array an element of the spatial one is."""
    phase, rows = 0, []
    for place, block, (before, _) in zip(index[1:], blocks, crops, strict=False):
        phase = phase * block + (place + before) % block
        rows.append((place + before) // block)
    return (phase * shape[0] + index[0], *rows, *index[len(blocks) + 1 :])


def random_case(seed, dtype=np.float32):
    """A batched array that is 0 where it is cropped, the block, the crops and the spatial array."""
    random = np.random.default_rng(seed)
    blocks = random.integers(1, 4, seed % 3 + 1).tolist()
    rows, rest = random.integers(2, 4, len(blocks)).tolist(), random.integers(1, 4, seed % 2).tolist()
    crops = [(int(random.integers(block + 1)), int(random.integers(block))) for block in blocks]
    sizes = [size * block - sum(pair) for size, block, pair in zip(rows, blocks, crops, strict=True)]
    space = random.integers(1, 100, (2, *sizes, *rest)).astype(dtype)
    batched = np.zeros((2 * np.prod(blocks), *rows, *rest), dtype)
    for index in np.ndindex(space.shape):
        batched[source_of(index, space.shape, blocks, crops)] = space[index]
    return batched, tuple(blocks), crops, space


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("seed", "dtype"), list(enumerate([np.float32, np.int8, bool, np.float16, ml_dtypes.bfloat16, np.int64]))
)
def test_both_follow_the_formula_plain_and_compiled(seed, dtype):
    batched, block, crops, space = random_case(seed, dtype)

    def both(batched, space):
        return tw.batch_to_space(batched, block, crops), tw.space_to_batch(space, block, crops)

    for function in both, tw.jit(both), tw.jit(both, dynamic=True):
        for actual, expected in zip(function(batched, space), (space, batched), strict=True):
            assert_same(actual, expected)


def test_margins_in_a_tensor_need_one_compilation():
    crop = tw.jit(lambda x, crops: tw.batch_to_space(x, 2, crops))
    pad = tw.jit(lambda x, pads: tw.space_to_batch(x, 2, pads))
    x = np.arange(4 * 4 * 6 * 2, dtype=np.float32).reshape(4, 4, 6, 2)
    for margins in np.array([[[0, 0], [0, 0]], [[1, 3], [2, 0]], [[5, 3], [1, 1]]], np.int32):
        assert_same(crop(x, margins), tw.batch_to_space(x, 2, margins))
        assert_same(pad(x, margins), tw.space_to_batch(x, 2, margins))
    assert crop.compilations == pad.compilations == 1
    for function, margins, message in [
        (crop, [[0, -1], [0, 0]], "negative"),
        (crop, [[5, 4], [0, 0]], "larger than their axis"),
        (pad, [[1, 0], [0, 0]], "multiple of 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(x, np.array(margins, np.int32))


def test_a_result_is_never_a_view():
    x = np.ones((1, 4))
    assert not np.shares_memory(x, tw.batch_to_space(x, 1, [(0, 0)]))


@pytest.mark.parametrize(
    ("function", "block", "margins", "message"),
    [
        (tw.batch_to_space, 3, [(0, 0)], "batch must be a multiple of 3"),
        (tw.batch_to_space, 0, [(0, 0)], "must be positive"),
        (tw.batch_to_space, (2, 2), [(0, 0)], "a pair for each of the 2"),
        (tw.batch_to_space, 2, (0, 0), "must be a pair"),
        (tw.batch_to_space, 1, [(0, 0)] * 3, "3 spatial axes"),
        (tw.batch_to_space, 2, [(6, 5)], "larger than their axis"),
        (tw.space_to_batch, 2, [(0, 0)], "padded axis must be a multiple of 2"),
        (tw.space_to_batch, 2, [(-1, 0)], "pads can't be negative"),
    ],
)
def test_errors_name_their_cause(function, block, margins, message):
    x = np.ones((4, 5, 2))
    with pytest.raises(ValueError, match=message):
        function(x, block, margins)
    with pytest.raises(tw.CompileError, match=f"(?s)test_blocking.py.*{message}|{message}.*test_blocking.py"):
        tw.jit(lambda x: function(x, block, margins))(x)

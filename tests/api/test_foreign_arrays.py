"""Torch tensors and other DLPack arrays go in without copies, and the same kind comes out."""

import types

import numpy as np
import pytest

import tilewright as tw


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def bump(x):
    x += 1
    return x, x * 2, x.max()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_torch_tensors(torch, dtype):
    fast = tw.jit(bump)
    for _ in range(2):
        actual, expected = (torch.arange(6).reshape(2, 3).to(getattr(torch, dtype)).T for _ in "ab")
        result = fast(actual)
        assert result[0] is actual
        torch.testing.assert_close(result, bump(expected), rtol=0, atol=0)
    assert fast.compilations == 1


def test_a_pooled_torch_result_is_never_overwritten(torch):
    fast = tw.jit(lambda x: x + 1)
    views = [fast(torch.full((2048,), float(k)))[:1] for k in range(3)]
    assert [view.item() for view in views] == [1, 2, 3]


def test_captured_tensors_leave_the_kind_of_results_alone(torch):
    weight = torch.ones(3)
    assert type(tw.jit(lambda x: x + weight)(np.ones(3, np.float32))) is np.ndarray


def test_autograd_notices_a_write(torch):
    x = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * x).sum()
    tw.jit(bump)(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_tensors_that_cannot_be_read_are_refused(torch):
    fast = tw.jit(lambda x: x + 1)
    fast(torch.ones(3))
    for tensor, message in [
        (torch.ones(3, requires_grad=True), "x requires a gradient"),
        (torch.ones(3, device="meta"), "x is on the device meta"),
        (torch.ones(3).to_sparse(), "x can't be read as a plain strided array"),
    ]:
        with pytest.raises(tw.CompileError, match=message):
            fast(tensor)


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=lambda array: Foreign(np.from_dlpack(array)))


@pytest.mark.skipif(not np.from_dlpack(np.ones(1)).flags.writeable, reason="this NumPy imports read-only")
def test_any_dlpack_array():
    x = Foreign(np.arange(3))
    _, doubled, _ = tw.jit(bump)(x)
    assert (x.array.tolist(), doubled.array.tolist()) == ([1, 2, 3], [2, 4, 6])

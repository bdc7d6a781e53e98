"""Torch tensors and other DLPack arrays go in without copies, and the same kind comes out."""

import subprocess
import sys
import tracemalloc
import types

import numpy as np
import pytest

import tilewright as tw
from tilewright import foreign
from tilewright.cpu.launcher.shortcuts import shortcut
from tilewright.ir import dtypes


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
    freed = torch.ones(6)
    freed_start, freed_end = freed.split(3)
    freed.untyped_storage().resize_(0)
    for tensor, message in [
        (torch.ones(3, requires_grad=True), "x requires a gradient"),
        (torch.ones(3, device="meta"), "x is on the device meta"),
        (torch.ones(3).to_sparse(), "x can't be read as a plain strided array"),
        (torch.ones(3, dtype=torch.complex64).conj().imag, "negative bit"),
        (torch._neg_view(torch.ones(3)), "negative bit"),
        (torch.ones(3, dtype=torch.complex64), "x has the dtype complex64"),
        (torch.ones(3).to(torch.float8_e5m2), "x can't be read as a plain strided array"),
        (freed_start, "x has no memory"),
        (freed_end, "x has no memory"),
    ]:
        with pytest.raises(tw.CompileError, match=message):
            fast(tensor)
    with pytest.raises(tw.CompileError, match="x has no memory"):
        torch.func.functionalize(fast)(torch.ones(3))


@pytest.mark.parametrize("dtype", dtypes.SUPPORTED, ids=str)
def test_shortcuts_convert_as_python_does(torch, dtype):
    whole = torch.arange(24).reshape(2, 3, 4).to(getattr(torch, dtype.name))
    for tensor in (whole, whole.permute(2, 0, 1)[1:, :, ::2], whole[1, 2, 3], whole[:, :1].expand(2, 5, 4)):
        array, expected = shortcut(foreign.to_numpy)(tensor), foreign.to_numpy(tensor)
        assert array.base is tensor.untyped_storage()
        assert (array.dtype, array.__array_interface__) == (dtype, expected.__array_interface__)
        back = shortcut(foreign.to_torch)(array)
        assert (back.dtype, back.shape, back.stride()) == (tensor.dtype, tensor.shape, tensor.stride())
        assert back.data_ptr() == tensor.data_ptr()
    assert shortcut(foreign.to_torch)(shortcut(foreign.to_numpy)(whole[:0])).shape == (0, 3, 4)


def test_a_warm_call_on_tensors_runs_no_python_and_leaks_nothing(torch):
    fast, entered = tw.jit(lambda x, weight: bump(x)[1] * weight), []
    x, weight = torch.ones(3), torch.nn.Parameter(torch.ones(3))
    with torch.no_grad():
        fast(x, weight)
        held = x, weight, x.untyped_storage()
        before = list(map(sys.getrefcount, held))
        sys.setprofile(lambda frame, event, _: entered.extend([frame.f_code.co_name] * (event == "call")))
        tracemalloc.start()
        for _ in range(1000):
            fast(x, weight)
        sys.setprofile(None)
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert (entered, x._version, list(map(sys.getrefcount, held))) == ([], 1001, before)
    assert kept < 8000


def test_a_result_may_outlive_its_thread_and_the_interpreter(torch):
    script = """
import threading, torch, tilewright as tw
fast = tw.jit(lambda x: x + 1)
results = [fast(torch.ones(3)), fast(torch.ones(3))]
threading.Thread(target=lambda: results.pop() is None).start()
torch.utils.dlpack.kept = torch.utils.dlpack.to_dlpack(results[0])
"""
    subprocess.run([sys.executable, "-c", script], check=True)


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

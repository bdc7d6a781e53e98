"""CUDA tensors, streams and graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilewright as tw
from benchmarks.programs import CASES, gated_mlp, softmax
from tests.cuda_backend.test_programs import relax
from tests.programs.comparing import assert_close, outputs
from tests.programs.test_dynamic_programs import name_of, scatter_at_once
from tests.programs.test_sample_programs import maker
from tilewright.torch import watch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def on_device(arrays):
    return [torch.from_numpy(x).cuda() if isinstance(x, np.ndarray) else x for x in arrays]


def check(fast, arguments):
    tensors = on_device(arguments)
    result = fast(*tensors)
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    actual = [x.cpu().numpy() if torch.is_tensor(x) else np.asarray(x) for x in (*results, *tensors)]
    assert_close(actual, outputs(fast.__wrapped__(*arguments), arguments))


@pytest.mark.parametrize("program", CASES, ids=name_of)
@pytest.mark.parametrize("size", range(3), ids=["small", "medium", "large"])
def test_the_benchmark_sizes_equal_numpy(program, size):
    fast = tw.jit(program)
    for _ in range(3 if size < 2 else 1):
        check(fast, maker(program, CASES[program][1][size])())
    assert fast.compilations == 1


def test_the_target_follows_the_arguments():
    fast, x = tw.jit(softmax), torch.randn(5, 9)
    for tensor in (x, x.cuda(), x, x.cuda().T.contiguous().T):
        torch.testing.assert_close(fast(tensor), tensor.softmax(-1))
    with pytest.raises(tw.CompileError, match="arguments on cuda:0"):
        tw.jit(softmax, target="cpu")(x.cuda())


def test_unaligned_and_overlapping_tensors():
    flat, product = torch.randn(128 * 128 + 1, device="cuda").half(), tw.jit(np.matmul)
    for start in (0, 1, 0):
        a = flat[start : start + 128 * 128].view(128, 128)
        torch.testing.assert_close(product(a, a), a @ a, atol=0.05, rtol=0.01)
    x = torch.arange(10_000.0, device="cuda")
    tw.jit(np.copyto)(x[1:], x[:-1])
    assert x.tolist() == [0, *range(9999)]


def test_other_libraries_get_their_own_kind():
    cupy = pytest.importorskip("cupy")
    result = tw.jit(softmax)(cupy.ones((3, 4), np.float32))
    assert isinstance(result, cupy.ndarray)
    assert float(result[1, 2]) == 0.25


def test_it_runs_on_the_callers_stream():
    fast, (x, *weights) = tw.jit(gated_mlp), on_device(maker(gated_mlp, (64, 128, 2048))())
    expected = fast(x, *weights)
    torch.cuda.synchronize()

    def late_input(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            y = torch.zeros_like(x)
            torch.cuda._sleep(5_000_000)
            return torch.equal(fast(y.copy_(x), *weights), expected)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(late_input, range(24)))


def test_replayed_launches_see_new_values():
    fast, arguments = tw.jit(gated_mlp), on_device(maker(gated_mlp, (64, 128, 2048))())
    for _ in range(5):
        arguments[0].normal_()
        expected = gated_mlp(*(x.cpu().numpy() for x in arguments))
        np.testing.assert_allclose(fast(*arguments).cpu(), expected, atol=1e-4)


def captured(fast, *arguments):
    fast(*(x.clone() if torch.is_tensor(x) else x for x in arguments))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = fast(*arguments)
    return graph, result


def test_a_loop_on_values_can_be_captured():
    x = torch.zeros(2000, 2000, device="cuda")
    graph, result = captured(tw.jit(lambda x: relax(x, 0.3)[0]), x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        np.testing.assert_allclose(result.cpu(), relax(x.cpu().numpy(), 0.3)[0], atol=1e-5)


def test_a_captured_index_error_touches_nothing_and_is_raised_by_the_next_call():
    fast, cache = tw.jit(scatter_at_once), torch.zeros(8, 4, device="cuda")
    rows, places = torch.ones(2, 4, device="cuda"), torch.tensor([1, 2], device="cuda")
    graph, _ = captured(fast, cache, rows, places)
    places[1] = 8
    graph.replay()
    assert not cache.any()
    places[1] = 3
    graph.replay()
    assert cache.sum(1).tolist() == [0, 4, 0, 4, 0, 0, 0, 0]
    with pytest.raises(IndexError, match="out of bounds"):
        fast(cache, rows, places)
    fast(cache, rows, places)


def test_a_shape_that_depends_on_values_cannot_be_captured():
    fast, x = tw.jit(lambda x: x[x > 0]), torch.randn(1000, device="cuda")
    assert torch.equal(fast(x), x[x > 0])
    with pytest.raises(RuntimeError, match="host must wait"):
        captured(fast, x)


def shrink(x, picks):
    while x.sum() > 1:
        x = x[picks] * 0.5
    return x


def test_a_failure_in_a_loop_frees_all_programs():
    fast, x = tw.jit(shrink), torch.ones(1 << 22, device="cuda")
    picks = torch.randperm(len(x), device="cuda")
    assert float(fast(x, picks).sum()) == 1
    picks[12345] = len(x)
    with pytest.raises(IndexError):
        fast(x, picks)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_more_than_2_to_the_31_elements(is_dynamic):
    x = torch.zeros(40_000, 65_536, dtype=torch.int8, device="cuda")
    x[-1, -1] = 7
    y, top = tw.jit(lambda x: (x + 1, x.max(1)), dynamic=is_dynamic)(x)
    assert (int(y[-1, -1]), int(y[-1, -2]), int(top[-1]), int(top.sum())) == (8, 1, 7, 7)


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_each_form_of_attention(backend):
    def attend(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.1)

    q, k, v = torch.randn(3, 2, 4, 200, 64, device="cuda", dtype=torch.bfloat16)
    torch.compiler.reset()
    with sdpa_kernel(getattr(SDPBackend, backend)), watch() as calls:
        actual = torch.compile(attend, backend="tilewright")(q, k, v)
    assert "tl.dot" in calls[0].program.source()
    torch.testing.assert_close(actual, attend(q, k, v), atol=0.02, rtol=0.02)


def test_torch_compile():
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, 0, batch_first=True, device="cuda")
    x, compiled = torch.randn(3, 50, 64, device="cuda"), torch.compile(layer, backend="tilewright")
    gradients = []
    for model in (compiled, layer):
        layer.zero_grad()
        (model(x) * x).sum().backward()
        gradients.append(layer.linear1.weight.grad)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)

"""`tw.jit` functions among PyTorch's own: in compiled models, and under autograd."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close

import tilewright as tw
from tilewright.torch import FallbackWarning


def softened(x, total):
    total += x.sum()
    return x / (1 + np.abs(x))


def model_with(kernel):
    return lambda x, total: kernel(x.sin(), total).cos() + total


def eager_softened(x, total):
    total += x.sum()
    return x / (1 + x.abs())


def recording(graphs):
    def backend(module, inputs):
        graphs.append([node.name for node in module.graph.nodes if node.op.startswith("call")])
        return module

    return backend


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("backend", ["aot_eager", "tilewright"])
def test_inside_a_compiled_model(backend, warm):
    kernel, totals = tw.jit(softened), (torch.zeros(()), torch.zeros(()))
    if warm:
        kernel(torch.zeros(5), totals[0])
    fast = torch.compile(model_with(kernel), backend=backend)
    for length in (5, 5, 7, 9):
        x = torch.randn(length)
        assert_close(fast(x, totals[0]), model_with(eager_softened)(x, totals[1]))
    assert kernel.compilations == 2


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3))

    @tw.jit
    def kernel(self, x, total):
        return softened(x * self.weight, total)


@pytest.mark.parametrize("kind", ["function", "program", "method", "top"])
@torch.no_grad()
def test_dynamo_sees_only_the_model(kind):
    x, total, graphs, module = torch.randn(3), torch.zeros(()), [], Scaled()
    module.weight.fill_(1)
    model = {
        "function": lambda: model_with(tw.jit(softened)),
        "program": lambda: model_with(tw.jit(softened).compile(x, total)),
        "method": lambda: lambda x, total: module.kernel(x.sin(), total).cos() + total,
        "top": lambda: tw.jit(softened),
    }[kind]()
    fast, reference = torch.compile(model, backend=recording(graphs)), torch.zeros(())
    for _ in range(3):
        assert_close(
            fast(x, total), (eager_softened if kind == "top" else model_with(eager_softened))(x, reference)
        )
    assert graphs == ([] if kind == "top" else [["sin"], ["cos", "add"]])


def test_torch_may_be_imported_after_decorating():
    script = """
import numpy as np, tilewright as tw
kernel = tw.jit(lambda x: np.exp(x))
import torch
graphs = []
fast = torch.compile(lambda x: kernel(x - 1) + 1, backend=lambda module, _: graphs.append(module) or module)
assert [fast(torch.ones(1)).item() for _ in range(3)] == [2, 2, 2] and len(graphs) == 2, graphs
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_full_graph_needs_a_custom_operator():
    kernel, x = tw.jit(lambda x: np.square(x)), torch.randn(3)
    with pytest.raises(Exception, match=r"wrap it in a torch\.library\.custom_op"):
        torch.compile(lambda x: kernel(x + 1), backend="tilewright", fullgraph=True)(x)
    square = torch.library.custom_op("tests::square", kernel, mutates_args=(), schema="(Tensor x) -> Tensor")
    square.register_fake(torch.empty_like)
    fast = torch.compile(lambda x: square(x + 1), backend="tilewright", fullgraph=True)
    with pytest.warns(FallbackWarning, match="tests.square"):
        assert_close(fast(x), (x + 1) ** 2)


def test_a_gradient_is_never_cut_silently():
    kernel, weight = tw.jit(lambda x: x * 2), nn.Parameter(torch.ones(3))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert kernel(weight).tolist() == [2, 2, 2]
    for call in (kernel, torch.compile(lambda x: kernel(x + 1), backend="tilewright")):
        with pytest.raises(tw.CompileError, match="x requires a gradient"):
            call(weight)
    with pytest.raises(tw.CompileError, match=r"self\.weight requires a gradient"):
        Scaled().kernel(torch.ones(3), torch.zeros(()))
    kernel(torch.ones(3))
    with forward_ad.dual_level(), pytest.raises(tw.CompileError, match="x carries a forward-mode gradient"):
        kernel(forward_ad.make_dual(torch.ones(3), torch.ones(3)))


def test_an_autograd_function_gives_a_kernel_its_gradient():
    cube, slope = tw.jit(lambda x: x**3), tw.jit(lambda x, gradient: 3 * x**2 * gradient)

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return cube(x)

        @staticmethod
        def backward(context, gradient):
            return slope(*context.saved_tensors, gradient)

    x = torch.randn(4, requires_grad=True)
    torch.compile(lambda x: Cube.apply(x * 2).sum(), backend="tilewright")(x).backward()
    assert_close(x.grad, 24 * x.detach() ** 2)

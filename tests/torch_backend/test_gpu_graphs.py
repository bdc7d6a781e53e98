"""The graphs that only a GPU makes, checked without one."""

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F

from tilewright.torch.aten import TABLE
from tilewright.torch.partition import Partition

aten = torch.ops.aten
# Each with the arguments between the values and the chance of dropout.
ATTENTIONS = {
    aten._scaled_dot_product_flash_attention.default: (),
    aten._scaled_dot_product_efficient_attention.default: (None, False),
    aten._scaled_dot_product_cudnn_attention.default: (None, False),
}


def left_to_torch(function, *devices):
    with FakeTensorMode():
        module = make_fx(function)(*(torch.empty(2, 3, 8, 8, device=device) for device in devices))
    module.graph.eliminate_dead_code()
    return [node.target for node in Partition(module.graph).left_to_torch]


@pytest.mark.parametrize("target", ATTENTIONS, ids=str)
def test_attention(target):
    tensors, others = torch.randn(3, 2, 3, 8, 8), ATTENTIONS[target]
    actual = TABLE[target].rule(*tensors.numpy(), *others, 0.0, True, scale=0.3)[0]
    expected = F.scaled_dot_product_attention(*tensors, is_causal=True, scale=0.3)
    np.testing.assert_allclose(actual, expected, atol=1e-5)

    assert left_to_torch(lambda x: target(x, x, x, *others)[0], "cuda") == []
    assert left_to_torch(lambda x: target(x, x, x, *others, 0.1)[0], "cuda") == [target]
    assert left_to_torch(lambda x: target(x, x, x, *others)[:2], "cuda") == [target]


def test_what_touches_the_host_stays_with_pytorch():
    def function(x, y):
        return aten.exp(aten._to_copy(aten.sin(y), device=x.device))

    assert left_to_torch(function, "cuda", "cpu") == [aten.sin.default, aten._to_copy.default]

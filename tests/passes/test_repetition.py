"""Repeated layers are planned and lowered once, and still compute with their own buffers."""

from unittest.mock import patch

import numpy as np
from programs.comparing import assert_equals_numpy

import tilewright as tw
from tilewright import layers
from tilewright.cpu import lowering, machines
from tilewright.passes.kernels.planning import Planner


def encoder(depth, batch, length, width=64):
    """As PyTorch writes it, with the batch flattened around each linear layer."""
    random = np.random.default_rng(0)
    stack = [
        [tw.constant(random.standard_normal((width, width), np.float32) / 8) for _ in range(4)]
        for _ in range(depth)
    ]

    def linear(x, weight):
        return (x.reshape(batch * length, width) @ weight.T).reshape(batch, length, width)

    def encode(x):
        for *projections, out in stack:
            heads = (linear(x, w).reshape(batch, length, 2, -1).swapaxes(1, 2) for w in projections)
            x = layers.layer_norm(x + linear(layers.attention(*heads).swapaxes(1, 2), out))
        return x

    return encode, random.standard_normal((batch, length, width), np.float32)


def counted_work(depth):
    encode, x = encoder(depth, 2, 40)
    with (
        patch.object(Planner, "plan", autospec=True, side_effect=Planner.plan) as plan,
        patch.object(lowering, "to_block", wraps=lowering.to_block) as lower,
    ):
        assert_equals_numpy(encode, lambda: [x])
    return plan.call_count, lower.call_count


def test_more_layers_take_no_more_plans_or_blocks():
    assert counted_work(4) == counted_work(9)


def test_layers_that_differ_in_a_number_or_an_offset_do_not_share_a_block():
    def function(x):
        return [np.cumsum(x[start : start + 50] * scale).sum() for start, scale in ((0, 2), (0, 3), (1, 3))]

    assert_equals_numpy(lambda x: tuple(function(x)), lambda: [np.arange(60.0)])


def test_attention_between_flattened_layers_stores_no_scores():
    encode, x = encoder(2, 8, 200)
    tasks = tw.jit(encode, target=machines.AVX2).compile(x)._compiled.tasks
    assert max(buffer.nbytes for buffer, _ in tasks.workspace) <= x.nbytes

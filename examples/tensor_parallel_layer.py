"""A transformer layer whose heads and hidden units are shared among ranks.

Each rank has all the tokens, and its own rows of the weights. Its attention and its feed-forward each give a
part of a sum, which `tw.all_reduce` completes.

    torchrun --nnodes 1 --master-addr 127.0.0.1 --nproc-per-node 2 examples/tensor_parallel_layer.py
"""

import numpy as np
import torch.distributed as dist

import tilewright as tw


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def attention(x, w_qkv, w_out):
    """x: [tokens, hidden]. w_qkv: [heads, 3, d, hidden]. w_out: [heads, d, hidden]."""
    (tokens, hidden), (heads, _, d, _) = x.shape, w_qkv.shape
    q, k, v = (x @ w_qkv.reshape(-1, hidden).T).reshape(tokens, heads, 3, d).transpose(2, 1, 0, 3)
    is_past = np.arange(tokens)[:, None] >= np.arange(tokens)
    scores = np.where(is_past, q @ k.transpose(0, 2, 1) * d**-0.5, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = weights / weights.sum(-1, keepdims=True) @ v
    return mixed.transpose(1, 0, 2).reshape(tokens, -1) @ w_out.reshape(-1, hidden)


def feed_forward(x, w_gate, w_up, w_down):
    """Each of the weights is [units, hidden]."""
    gate = x @ w_gate.T
    return gate / (1 + np.exp(-gate)) * (x @ w_up.T) @ w_down


def layer(x, w_qkv, w_out, w_gate, w_up, w_down, total=tw.all_reduce):
    x = x + total(attention(rms_norm(x), w_qkv, w_out))
    return x + total(feed_forward(rms_norm(x), w_gate, w_up, w_down))


def in_one_process(x, *weights):
    return layer(x, *weights, total=lambda whole: whole)


def make_inputs(rng, tokens=128, hidden=192, heads=6, d=32, units=512):
    shapes = (heads, 3, d, hidden), (heads, d, hidden), *[(units, hidden)] * 3
    weights = (rng.standard_normal(shape, np.float32) * hidden**-0.5 for shape in shapes)
    return rng.standard_normal((tokens, hidden), np.float32), *weights


def share_of(inputs, rank, ranks):
    """The shares needn't be equal."""
    x, *weights = inputs
    return x, *(np.array_split(whole, ranks)[rank] for whole in weights)


def main():
    rank, ranks = dist.get_rank(), dist.get_world_size()
    inputs = make_inputs(np.random.default_rng(0))
    result = tw.jit(layer)(*share_of(inputs, rank, ranks))
    np.testing.assert_allclose(result, in_one_process(*inputs), atol=1e-4)
    print(f"Rank {rank} of {ranks} has the layer's result, which equals NumPy's in one process.")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.destroy_process_group()

"""A mixture of experts in which each rank has its own tokens, and its own experts.

Tokens travel to the ranks of their two best experts, and the answers travel back. How many go where depends
on their values, and one compiled program serves any routing.

    torchrun --nnodes 1 --master-addr 127.0.0.1 --nproc-per-node 2 examples/expert_parallel.py
"""

import numpy as np
import torch.distributed as dist

import tilewright as tw

CHOICES = 2


def route(x, router):
    """Each token's experts, and their weights."""
    scores = x @ router.T
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    chosen = np.argsort(-scores, axis=-1, kind="stable")[:, :CHOICES]
    return chosen, np.take_along_axis(weights / weights.sum(-1, keepdims=True), chosen, -1)


def answers(x, experts, w_up, w_down):
    """What its own expert makes of each row."""
    out = np.zeros_like(x)
    for expert in range(len(w_up)):
        (rows,) = np.nonzero(experts == expert)
        hidden = x[rows] @ w_up[expert].T
        out[rows] = hidden / (1 + np.exp(-hidden)) @ w_down[expert].T
    return out


def mixture_of_experts(x, router, w_up, w_down):
    """x: [tokens, hidden]. router: [all experts, hidden]. w_up: [this rank's experts, units, hidden]."""
    chosen, weights = route(x, router)
    own, ranks = len(w_up), len(router) // len(w_up)
    order = np.argsort(chosen.ravel(), kind="stable")
    experts = chosen.ravel()[order]
    leaving = (experts // own == np.arange(ranks)[:, None]).sum(-1)
    arriving = tw.all_to_all(leaving)

    wanted = tw.all_to_all(experts % own, leaving)
    tokens = tw.all_to_all(x[order // CHOICES], leaving)
    returned = tw.all_to_all(answers(tokens, wanted, w_up, w_down), arriving)

    in_order = returned[np.argsort(order)].reshape(len(x), CHOICES, x.shape[1])
    return (in_order * weights[..., None]).sum(1)


def in_one_process(x, router, w_up, w_down):
    chosen, weights = route(x, router)
    return sum(answers(x, chosen[:, k], w_up, w_down) * weights[:, k, None] for k in range(CHOICES))


def make_inputs(rng, tokens=200, hidden=64, experts=12, units=128):
    shapes = (experts, hidden), (experts, units, hidden), (experts, hidden, units)
    weights = (rng.standard_normal(shape, np.float32) * shape[-1] ** -0.5 for shape in shapes)
    return rng.standard_normal((tokens, hidden), np.float32), *weights


def share_of(inputs, rank, ranks):
    """Ranks have equally many experts, but any number of tokens."""
    x, router, *experts = inputs
    return np.array_split(x, ranks)[rank], router, *(np.split(whole, ranks)[rank] for whole in experts)


def main():
    rank, ranks = dist.get_rank(), dist.get_world_size()
    fast = tw.jit(mixture_of_experts)
    for seed in range(3):
        inputs = make_inputs(np.random.default_rng(seed), experts=4 * ranks)
        expected = np.array_split(in_one_process(*inputs), ranks)[rank]
        np.testing.assert_allclose(fast(*share_of(inputs, rank, ranks)), expected, atol=1e-4)
    assert fast.compilations == 1
    print(f"Rank {rank} of {ranks} has its tokens' results, which equal NumPy's in one process.")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.destroy_process_group()

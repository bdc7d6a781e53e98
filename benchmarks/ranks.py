"""The tensor-parallel layer of examples/ on several ranks.

`python -m benchmarks.ranks race` measures it against eager PyTorch, with one core for each rank.
`python -m benchmarks.ranks scaling` predicts its time on simulated NPUs.
"""

import functools
import os
import statistics
import tempfile
import time

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
import typer

import tilewright as tw
from examples.tensor_parallel_layer import layer, make_inputs, share_of
from tilewright.transport.links import Link

# Tokens, hidden size, heads, head size and feed-forward units.
RACED = [(16, 512, 8, 64, 1408), (256, 768, 12, 64, 2048), (1024, 1024, 16, 64, 2816)]
SIMULATED = 1024, 4096, 32, 128, 11264
TURNS = 9
TURN_SECONDS = 0.15

app = typer.Typer(add_completion=False, help=__doc__)


def eager_layer(x, w_qkv, w_out, w_gate, w_up, w_down):
    (tokens, hidden), (heads, _, d, _) = x.shape, w_qkv.shape
    projected = F.linear(F.rms_norm(x, (hidden,), eps=1e-6), w_qkv.view(-1, hidden))
    q, k, v = projected.view(1, tokens, heads, 3, d).permute(3, 0, 2, 1, 4)
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    dist.all_reduce(attended := mixed.transpose(1, 2).reshape(tokens, -1) @ w_out.view(-1, hidden))
    x = x + attended
    normal = F.rms_norm(x, (hidden,), eps=1e-6)
    dist.all_reduce(fed := F.silu(F.linear(normal, w_gate)) * F.linear(normal, w_up) @ w_down)
    return x + fed


def slowest_seconds(call, calls):
    """The time of one call, on the rank that took longest."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return float(tw.all_reduce((time.perf_counter() - start) / calls, "max"))


@torch.inference_mode()
def race_on(rank, ranks, store):
    # Before gloo starts its threads, so that they too stay on this core.
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    for sizes in RACED:
        arrays = share_of(make_inputs(np.random.default_rng(0), *sizes), rank, ranks)
        ours = functools.partial(tw.jit(layer), *arrays)
        theirs = functools.partial(eager_layer, *map(torch.from_numpy, arrays))
        np.testing.assert_allclose(ours(), theirs(), atol=1e-3)
        calls = max(1, round(TURN_SECONDS / slowest_seconds(theirs, 1)))
        turns = [[slowest_seconds(call, calls) for call in (ours, theirs)] for _ in range(TURNS)]
        compiled, eager = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
        if rank == 0:
            print(
                f"| {sizes[0]} | {sizes[1]} | {compiled:.2f} ms | {eager:.2f} ms | {eager / compiled:.2f}x |"
            )
    dist.destroy_process_group()


@app.command()
def race(ranks: int = 2):
    """Measures float32 over gloo on this computer: the median of turns that alternate."""
    if not 1 <= ranks <= (cores := len(os.sched_getaffinity(0))):
        raise typer.BadParameter(f"each rank needs a core, and there are {cores}")
    print("| Tokens | Hidden | Tilewright | Eager PyTorch | Speed-up |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(race_on, (ranks, f"{folder}/store"), ranks)


@app.command()
def scaling(target: str = "ascend-910b", bandwidth: float = Link.bandwidth, latency: float = Link.latency):
    """Simulates float16 on 1 to 8 chips."""
    tokens, hidden, heads, d, units = SIMULATED
    shapes = (tokens, hidden), (heads, 3, d, hidden), (heads, d, hidden), *[(units, hidden)] * 3
    inputs, cluster = [np.zeros(shape, np.float16) for shape in shapes], tw.Cluster(bandwidth, latency)
    fast, alone = tw.jit(layer, target, dynamic=False), None
    print("| Ranks | Simulated time | Speed-up | Link busy |\n|---|---|---|---|")
    for ranks in (1, 2, 4, 8):
        profiles = cluster.profile(fast, [share_of(inputs, rank, ranks) for rank in range(ranks)])
        slowest = max(profiles, key=lambda profile: profile.seconds)
        alone, busy = alone or slowest.seconds, slowest.use["link"]
        print(f"| {ranks} | {1e3 * slowest.seconds:.2f} ms | {alone / slowest.seconds:.2f}x | {busy:.0%} |")


if __name__ == "__main__":
    app()

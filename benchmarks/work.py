"""The least that any implementation of a case must move and compute."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.cases import Case
from benchmarks.further_programs import DECIMATION

EXPERTS_PER_TOKEN = 2


def causal_flops(heads: int, length: int, d: int) -> int:
    """The products stop at the diagonal."""
    return 2 * 2 * heads * (length * (length + 1) // 2) * d


# From the case's shape. Where a program has matrix products, only they count.
FLOPS = {
    "linear_gelu": lambda m, k, n: 2 * m * k * n,
    "gated_mlp": lambda m, d, f: 3 * 2 * m * d * f,
    "causal_attention": causal_flops,
    "flash_attention": causal_flops,
    "mixture_of_experts": lambda m, d, f, experts: 2 * m * d * (experts + EXPERTS_PER_TOKEN * 2 * f),
    "matmul": lambda n: 2 * n**3,
    "heat_step": lambda *shape: 8 * math.prod(length - 2 for length in shape),
    "gray_scott": lambda height, width: 8 * 17 * height * width,
    "gravity": lambda n: 18 * n * n,
    "kmeans_step": lambda n, k, d: 2 * n * k * d,
    "nearest_by_cosine": lambda queries, n, d: 2 * queries * n * d,
    "sobel_edges": lambda height, width: 17 * height * width,
    "unsharp_mask": lambda *shape: (2 * 13 + 3) * math.prod(shape),
    "lstm": lambda steps, batch, d, h: 2 * batch * 4 * h * (steps * d + (steps - 1) * h),
    "viterbi_scores": lambda steps, states: 2 * (steps - 1) * states * states,
    "logistic_loss": lambda n, d: 2 * 2 * n * d,
    "int8_linear": lambda m, k, n: 2 * m * k * n,
    "int4_matvec": lambda n, k: 2 * n * k,
    "decimate": lambda channels, n, taps: 2 * channels * taps * ((n - taps) // DECIMATION + 1),
    "shortest_paths": lambda n: 2 * n**3,
    "skin_vertices": lambda n, _: 2 * n * (4 * 12 + 9),
    "responsibilities": lambda n, k, d: 2 * 2 * n * k * d,
}
# The bytes of a vector that one operand takes, where that is not float32's 4. Exact products of int8 take 2.
LANE_BYTES = {"heat_step": 8, "int8_linear": 2}


@dataclass(frozen=True)
class Work:
    bytes_read: int
    bytes_written: int
    footprint: int
    flops: int
    lane_bytes: int = 4


def least_work(case: Case, args: list[np.ndarray], outputs: list[np.ndarray]) -> Work:
    written = sum(output.nbytes for output in outputs)
    read = sum(arg.nbytes for arg in args)
    flops = FLOPS[case.name](*case.shape) if case.name in FLOPS else 0
    if case.name == "batch_to_space":
        read = written  # What it crops need not be read.
    elif case.name == "paged_attention":
        read, flops = paged_attention_work(*args)
    elif case.name == "mixture_of_experts":
        read = routed_bytes(*args)
    elif case.name == "embedding_bag":
        table, indices, _ = args
        read -= (
            table.nbytes - len(np.unique(indices)) * table[0].nbytes
        )  # Nor need the rows that no bag holds.
    in_place = sum(args[index].nbytes for index in case.updated)
    return Work(read, written, read + written - in_place, flops, LANE_BYTES.get(case.name, 4))


def paged_attention_work(q, k_pages, v_pages, page_table, lengths) -> tuple[int, int]:
    """The bytes read and the operations: only the tokens that the sequences hold count."""
    tokens = int(lengths.sum())
    cached = tokens * (k_pages[0, :, 0].nbytes + v_pages[0, :, 0].nbytes)
    return q.nbytes + cached + page_table.nbytes + lengths.nbytes, 2 * 2 * tokens * q[0].size


def routed_bytes(x, router, w_up, w_down) -> int:
    """An expert that no token chooses need not be read."""
    chosen = np.unique(np.argsort(x @ router.T)[:, -EXPERTS_PER_TOKEN:])
    return x.nbytes + router.nbytes + len(chosen) * (w_up[0].nbytes + w_down[0].nbytes)

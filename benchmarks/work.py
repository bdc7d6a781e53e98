"""The least that any implementation of a case must move and compute."""

from dataclasses import dataclass

import numpy as np

from benchmarks.cases import Case

# Only matrix products count, from the case's shape; causal attention's stop at the diagonal.
FLOPS = {
    "linear_gelu": lambda m, k, n: 2 * m * k * n,
    "gated_mlp": lambda m, d, f: 3 * 2 * m * d * f,
    "causal_attention": lambda heads, length, d: 2 * 2 * heads * (length * (length + 1) // 2) * d,
    "matmul": lambda n: 2 * n**3,
}


@dataclass(frozen=True)
class Work:
    bytes_read: int
    bytes_written: int
    footprint: int
    flops: int


def least_work(case: Case, args: list[np.ndarray], outputs: list[np.ndarray]) -> Work:
    written = sum(output.nbytes for output in outputs)
    # What batch_to_space crops need not be read.
    read = written if case.name == "batch_to_space" else sum(arg.nbytes for arg in args)
    in_place = sum(args[index].nbytes for index in case.updated)
    flops = FLOPS[case.name](*case.shape) if case.name in FLOPS else 0
    return Work(read, written, read + written - in_place, flops)

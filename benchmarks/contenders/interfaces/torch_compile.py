"""The plainest PyTorch formulation that has a whole graph, under `torch.compile` with our back end."""

import functools

from benchmarks.contenders import torch_inductor

prepare = functools.partial(torch_inductor.prepare, backend="tilewright")


def formulations(case):
    return torch_inductor.formulations(case)[:1]

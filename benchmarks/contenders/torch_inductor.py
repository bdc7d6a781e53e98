"""`torch.compile` with its default back end, specialised to each case's shapes."""

import torch

from benchmarks.contenders import torch_eager
from benchmarks.contenders.torch_eager import EAGER_ONLY, FORMULATIONS


def formulations(case):
    return [each for each in FORMULATIONS[case.name] if each not in EAGER_ONLY]


def prepare(formulation, case, args, backend="inductor"):
    torch.compiler.reset()  # Otherwise calls would also try the guards of the earlier sizes.
    compiled = torch.compile(formulation, backend=backend, fullgraph=True, dynamic=False)
    return torch_eager.prepare(compiled, case, args)

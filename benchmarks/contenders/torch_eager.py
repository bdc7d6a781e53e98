"""PyTorch, one operator at a time."""

import torch

from benchmarks.contenders import Runner, torch_programs

# Held for the life of the process, so that no timed call pays for entering it.
INFERENCE_MODE = torch.inference_mode()
INFERENCE_MODE.__enter__()


def formulations(case):
    return torch_programs.FORMULATIONS[case.name]


def prepare(formulation, case, args):
    return Runner(formulation, tuple(torch.tensor(arg) for arg in args), case.outputs)

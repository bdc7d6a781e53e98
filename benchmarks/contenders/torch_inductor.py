"""`torch.compile` with its default back end, specialised to each case's shapes."""

import torch

from benchmarks.contenders import torch_eager, torch_programs


def formulations(case):
    # Inductor fuses the plain update itself; the optimiser's kernel would only repeat eager's time.
    return [each for each in torch_eager.formulations(case) if each is not torch_programs.fused_adam_step]


def prepare(formulation, case, args):
    torch.compiler.reset()  # Otherwise calls would also try the guards of the earlier sizes.
    return torch_eager.prepare(torch.compile(formulation, fullgraph=True, dynamic=False), case, args)

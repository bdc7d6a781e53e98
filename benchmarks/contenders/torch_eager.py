"""PyTorch, one operator at a time."""

import torch

from benchmarks.contenders import Runner, torch_field_programs, torch_further_programs, torch_programs

SUITES = torch_programs, torch_field_programs, torch_further_programs
FORMULATIONS = {name: ways for suite in SUITES for name, ways in suite.FORMULATIONS.items()}
EAGER_ONLY = {way for suite in SUITES for way in suite.EAGER_ONLY}
COMPILED_ONLY = {way for suite in SUITES for way in suite.COMPILED_ONLY}

# Held for the life of the process, so that no timed call pays for entering it.
INFERENCE_MODE = torch.inference_mode()
INFERENCE_MODE.__enter__()


def formulations(case):
    return [each for each in FORMULATIONS[case.name] if each not in COMPILED_ONLY]


def prepare(formulation, case, args):
    return Runner(formulation, tuple(torch.tensor(arg) for arg in args), case.outputs)

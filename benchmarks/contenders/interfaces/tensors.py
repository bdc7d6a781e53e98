"""The NumPy program under `tilewright.jit`, called with PyTorch's tensors."""

import tilewright
from benchmarks.contenders import numpy_plain, torch_eager

formulations = numpy_plain.formulations


def prepare(formulation, case, args):
    return torch_eager.prepare(tilewright.jit(formulation), case, args)

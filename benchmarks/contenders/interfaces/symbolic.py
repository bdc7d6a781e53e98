"""The NumPy program under `tilewright.jit`, with every size symbolic."""

import tilewright
from benchmarks.contenders import numpy_plain

formulations = numpy_plain.formulations


def prepare(formulation, case, args):
    return numpy_plain.prepare(tilewright.jit(formulation, dynamic=True), case, args)

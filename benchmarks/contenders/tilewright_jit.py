"""The unchanged NumPy program under `tilewright.jit`."""

import tilewright
from benchmarks.contenders import numpy_plain

formulations = numpy_plain.formulations


def prepare(formulation, case, args):
    return numpy_plain.prepare(tilewright.jit(formulation), case, args)


def compilation(formulation, case, args):
    """A call that compiles the program and runs nothing."""
    return lambda: tilewright.jit(formulation).compile(*args)

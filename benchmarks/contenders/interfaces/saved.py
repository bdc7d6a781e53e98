"""The NumPy program, saved to a file and loaded again."""

import tempfile
from pathlib import Path

import tilewright
from benchmarks.contenders import numpy_plain

formulations = numpy_plain.formulations


def prepare(formulation, case, args):
    with tempfile.TemporaryDirectory() as folder:
        tilewright.jit(formulation).compile(*args).save(path := Path(folder, case.name))
        return numpy_plain.prepare(tilewright.load(path), case, args)

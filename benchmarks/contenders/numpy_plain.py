"""The undecorated program."""

from benchmarks.contenders import Runner


def formulations(case):
    return [case.program]


def prepare(formulation, case, args):
    return Runner(formulation, tuple(args), case.outputs)

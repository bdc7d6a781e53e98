"""A case is one program at one size, with the same seeded arguments in every process."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from benchmarks import field_programs, further_programs, programs

SIZES = ("small", "medium", "large")
SUITES = {"transformer": programs.CASES, "field": field_programs.CASES, "further": further_programs.CASES}
CASES = {program: entry for suite in SUITES.values() for program, entry in suite.items()}


def matmul(a, b):
    return a @ b


def add(a, b):
    return a + b


def adam_inputs(rng, n):
    """Under a repeated zero gradient the moments would decay into slow denormals."""
    make_inputs, _ = programs.CASES[programs.adam_step]
    param, grad, m, v = make_inputs(rng, n)
    grad[np.abs(grad) < 1e-6] = 1e-6
    return [param, grad, m, v]


INPUT_MAKERS = {program: make_inputs for program, (make_inputs, _) in CASES.items()} | {
    programs.adam_step: adam_inputs,
    matmul: lambda rng, n: programs.normal(rng, (n, n), (n, n)),
    add: lambda rng, n: programs.normal(rng, n, n),
}
UPDATED_ARGUMENTS = {programs.adam_step: (0, 2, 3)}
# NumPy adds down a column one row at a time, so in float32 it would be less exact than those that it checks.
CHECKED_IN_FLOAT64 = {
    field_programs.gravity,
    field_programs.standardise_columns,
    field_programs.kmeans_step,
    field_programs.logistic_loss,
    field_programs.layer_norm_gradient,
    further_programs.responsibilities,
}


@dataclass(frozen=True)
class Case:
    program: Callable
    size: str
    shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.program.__name__

    @property
    def label(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.shape))}"

    @property
    def updated(self) -> tuple[int, ...]:
        """Positions of the arguments that the program writes."""
        return UPDATED_ARGUMENTS.get(self.program, ())

    def arguments(self) -> list[np.ndarray]:
        return INPUT_MAKERS[self.program](np.random.default_rng(0), *self.shape)

    def private_copy(self, args: list[np.ndarray]) -> list[np.ndarray]:
        """Arguments that one run may update without disturbing `args`."""
        return [arg.copy() if index in self.updated else arg for index, arg in enumerate(args)]

    def outputs(self, result, args) -> list[np.ndarray]:
        """What a call produced: the arrays it returned, then the arguments it updated."""
        returned = () if result is None else result if isinstance(result, tuple) else (result,)
        return [np.asarray(array) for array in (*returned, *(args[index] for index in self.updated))]

    def expected(self, args: list[np.ndarray]) -> list[np.ndarray]:
        if self.program in CHECKED_IN_FLOAT64:
            args = [arg.astype(np.float64) for arg in args]
            return [output.astype(np.float32) for output in self.outputs(self.program(*args), args)]
        args = self.private_copy(args)
        return self.outputs(self.program(*args), args)


SUITE_NAMES = {suite: [program.__name__ for program in cases] for suite, cases in SUITES.items()}
PROGRAM_NAMES = tuple(program.__name__ for program in CASES)
# Their loops, offsets and shapes depend on values. The others are whole-tensor programs.
DYNAMIC_NAMES = ("flash_attention", "paged_attention", "mixture_of_experts")
MATMUL_CASES = [Case(matmul, "large", (n,)) for n in (2048, 4096)]
OVERHEAD_CASE = Case(add, "small", (8,))
MEMORY_CASE = Case(programs.causal_attention, "large", (8, 8192, 128))


def by_suite(labels: Collection[str]) -> dict[str, list[str]]:
    """The labels of each suite that has any, and then all of them if that is more."""
    groups = {
        suite: [each for each in labels if each.split()[0] in names] for suite, names in SUITE_NAMES.items()
    }
    groups = {suite: group for suite, group in groups.items() if group}
    return groups if list(labels) in groups.values() else groups | {"all": list(labels)}


def select_cases(names: Collection[str] = PROGRAM_NAMES, sizes: Collection[str] = SIZES) -> list[Case]:
    return [
        Case(program, size, shape)
        for program, (_, shapes) in CASES.items()
        for size, shape in zip(SIZES, shapes, strict=True)
        if program.__name__ in names and size in sizes
    ]

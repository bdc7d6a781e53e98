"""A case is one program at one size, with the same seeded arguments in every process."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from benchmarks import programs

SIZES = ("small", "medium", "large")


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


INPUT_MAKERS = {program: make_inputs for program, (make_inputs, _) in programs.CASES.items()} | {
    programs.adam_step: adam_inputs,
    matmul: lambda rng, n: programs.normal(rng, (n, n), (n, n)),
    add: lambda rng, n: programs.normal(rng, n, n),
}
UPDATED_ARGUMENTS = {programs.adam_step: (0, 2, 3)}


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
        args = self.private_copy(args)
        return self.outputs(self.program(*args), args)


PROGRAM_NAMES = tuple(program.__name__ for program in programs.CASES)
# Their loops, offsets and shapes depend on values. The others are whole-tensor programs.
DYNAMIC_NAMES = ("flash_attention", "paged_attention", "mixture_of_experts")
MATMUL_CASES = [Case(matmul, "large", (n,)) for n in (2048, 4096)]
OVERHEAD_CASE = Case(add, "small", (8,))
MEMORY_CASE = Case(programs.causal_attention, "large", (8, 8192, 128))


def select_cases(names: Collection[str] = PROGRAM_NAMES, sizes: Collection[str] = SIZES) -> list[Case]:
    return [
        Case(program, size, shape)
        for program, (_, shapes) in programs.CASES.items()
        for size, shape in zip(SIZES, shapes, strict=True)
        if program.__name__ in names and size in sizes
    ]

"""What symbolic shapes cost: `dynamic=True` beside the program that is specialised to the case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.cases import Case
from benchmarks.checking import check_outputs
from benchmarks.contenders import CONTENDERS, TILEWRIGHT
from benchmarks.isolation import Failure, Worker
from benchmarks.timing import seconds_in_turns


@dataclass(frozen=True)
class SymbolicCost:
    specialised: float
    symbolic: float

    @property
    def ratio(self) -> float:
        return self.symbolic / self.specialised


# By case label.
SymbolicCosts = dict[str, SymbolicCost | Failure]


def measure_symbolic_costs(
    cases: Sequence[Case], budget: float, announce: Callable[[str], None]
) -> SymbolicCosts:
    """Small cases are left out: they measure the call, not the code."""
    costs = {}
    with Worker({}) as worker:
        for case in cases:
            if case.size != "small":
                announce(f"Symbolic shapes: {case.label}")
                costs[case.label] = worker.run(time_both, case, budget)
    return costs


def time_both(case: Case, budget: float) -> SymbolicCost:
    library = CONTENDERS[TILEWRIGHT].load()
    args = case.arguments()
    expected, functions = case.expected(args), []
    for dynamic in (False, True):
        runner = library.prepare(case.program, case, case.private_copy(args), dynamic)
        check_outputs(runner.run_once(), expected)
        functions.append(runner.function)
    return SymbolicCost(*seconds_in_turns(functions, args, budget))

"""The cost of a warm call on 8 elements, beside `np.add`'s."""

import statistics
from dataclasses import dataclass

import numpy as np

from benchmarks.cases import OVERHEAD_CASE
from benchmarks.checking import check_outputs
from benchmarks.contenders import CONTENDERS, TILEWRIGHT
from benchmarks.timing import seconds_per_call

ROUNDS = 5


@dataclass(frozen=True)
class Overhead:
    tilewright: float
    numpy: float


def measure_overhead(budget: float) -> Overhead:
    case, args = OVERHEAD_CASE, OVERHEAD_CASE.arguments()
    runner = CONTENDERS[TILEWRIGHT].load().prepare(case.program, case, args)
    check_outputs(runner.run_once(), case.expected(args))
    # Taking turns lets a slow spell of the machine hit both alike.
    rounds = [
        [seconds_per_call(function, runner.args, budget / ROUNDS) for function in (runner.function, np.add)]
        for _ in range(ROUNDS)
    ]
    return Overhead(*map(statistics.median, zip(*rounds, strict=True)))

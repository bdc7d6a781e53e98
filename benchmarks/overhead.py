"""The cost of a warm call on 8 elements, beside `np.add`'s."""

from dataclasses import dataclass

import numpy as np

from benchmarks.cases import OVERHEAD_CASE
from benchmarks.checking import check_outputs
from benchmarks.contenders import CONTENDERS, TILEWRIGHT
from benchmarks.timing import seconds_in_turns


@dataclass(frozen=True)
class Overhead:
    tilewright: float
    numpy: float


def measure_overhead(budget: float) -> Overhead:
    case, args = OVERHEAD_CASE, OVERHEAD_CASE.arguments()
    runner = CONTENDERS[TILEWRIGHT].load().prepare(case.program, case, args)
    check_outputs(runner.run_once(), case.expected(args))
    return Overhead(*seconds_in_turns((runner.function, np.add), runner.args, budget))

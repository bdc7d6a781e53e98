"""Checks and times each contender, in a process of its own, on each case.

They take turns at each case, because a shared machine's memory bandwidth drifts within minutes.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from benchmarks.cases import DYNAMIC_NAMES, Case
from benchmarks.checking import check_outputs
from benchmarks.contenders import CONTENDERS, TILEWRIGHT
from benchmarks.isolation import Failure, Worker, attempt
from benchmarks.timing import seconds_per_call
from benchmarks.work import Work, least_work

# Long enough for the last contender's threads to stop spinning.
SETTLING_SECONDS = 0.25

# Seconds per call, by formulation.
Times = dict[str, float | Failure]


@dataclass
class Row:
    """One case's results."""

    label: str
    size: str
    work: Work | None = None
    times: dict[str, Times] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return "dynamic" if self.label.split()[0] in DYNAMIC_NAMES else "whole-tensor"

    def best(self, contender: str) -> float | None:
        times = self.times.get(contender, {}).values()
        return min((each for each in times if not isinstance(each, Failure)), default=None)

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.times if name != TILEWRIGHT and self.best(name)]
        return min(peers, key=self.best, default=None)

    @property
    def speed_up(self) -> float | None:
        ours, peer = self.best(TILEWRIGHT), self.fastest_peer
        return self.best(peer) / ours if ours and peer else None


def race(
    cases: Sequence[Case],
    contenders: Sequence[str],
    budget: float,
    environment: Mapping[str, str],
    announce: Callable[[str], None],
) -> list[Row]:
    rows = [Row(case.label, case.size) for case in cases]
    with ExitStack() as stack:
        environments = {name: {**CONTENDERS[name].environment, **environment} for name in contenders}
        workers = {name: stack.enter_context(Worker(own)) for name, own in environments.items()}
        for case, row in zip(cases, rows, strict=True):
            for contender, worker in workers.items():
                time.sleep(SETTLING_SECONDS)
                announce(f"{CONTENDERS[contender].title}: {case.label}")
                outcome = worker.run(time_case, contender, case, budget)
                if isinstance(outcome, Failure):
                    row.times[contender] = {case.name: outcome}
                else:
                    row.times[contender], row.work = outcome
    return rows


def time_case(contender: str, case: Case, budget: float) -> tuple[Times, Work]:
    library = CONTENDERS[contender].load()
    args = case.arguments()
    expected = case.expected(args)

    def check_and_time(formulation) -> float:
        runner = library.prepare(formulation, case, case.private_copy(args))
        check_outputs(runner.run_once(), expected)
        return seconds_per_call(runner.function, runner.args, budget)

    times = {each.__name__: attempt(check_and_time, each) for each in library.formulations(case)}
    return times, least_work(case, args, expected)

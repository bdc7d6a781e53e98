"""Checks and times each contender, in a process of its own, on each case.

They take turns at each case, because a shared machine's memory bandwidth drifts within minutes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from benchmarks.cases import Case
from benchmarks.checking import check_outputs
from benchmarks.contenders import CONTENDERS, PEERS, TILEWRIGHT
from benchmarks.isolation import Failure, Worker, attempt
from benchmarks.samples import Sample, sample_of
from benchmarks.timing import seconds_per_call, settle
from benchmarks.work import Work

# A peer that takes this many times as long as another is timed only briefly.
HOPELESS = 3

# Seconds per call, by formulation.
Times = dict[str, float | Failure]


@dataclass
class Row:
    """One case's results."""

    label: str
    size: str
    work: Work | None = None
    times: dict[str, Times] = field(default_factory=dict)

    def best(self, contender: str) -> float | None:
        times = self.times.get(contender, {}).values()
        return min((each for each in times if not isinstance(each, Failure)), default=None)

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.times if name in PEERS and self.best(name)]
        return min(peers, key=self.best, default=None)

    @property
    def speed_up(self) -> float | None:
        return self.speed_up_of(TILEWRIGHT)

    def speed_up_of(self, contender: str) -> float | None:
        ours, peer = self.best(contender), self.fastest_peer
        return self.best(peer) / ours if ours and peer else None


def race(
    cases: Sequence[Case],
    contenders: Sequence[str],
    budget: float,
    environment: Mapping[str, str],
    announce: Callable[[str], None],
) -> list[Row]:
    rows = []
    with ExitStack() as stack:
        environments = {name: {**CONTENDERS[name].environment, **environment} for name in contenders}
        workers = {name: stack.enter_context(Worker(own)) for name, own in environments.items()}
        for case in cases:
            with sample_of(case) as sample:
                settle()
                rows.append(row := Row(case.label, case.size, sample.work))
                # In reverse, the likelier winners come first, here and among formulations.
                for contender, worker in reversed(workers.items()):
                    announce(f"{CONTENDERS[contender].title}: {case.label}")
                    to_beat = row.best(row.fastest_peer) if contender in PEERS else None
                    if times := worker.run(time_sample, contender, sample, budget, to_beat or math.inf):
                        row.times[contender] = {case.name: times} if isinstance(times, Failure) else times
    return rows


def time_sample(contender: str, sample: Sample, budget: float, to_beat: float = math.inf) -> Times:
    library, case = CONTENDERS[contender].load(), sample.case
    if not (formulations := library.formulations(case)):
        return {}
    args, expected = sample.arguments(), sample.expected()

    def check_and_time(formulation) -> float:
        nonlocal to_beat
        runner = library.prepare(formulation, case, case.private_copy(args))
        check_outputs(runner.run_once(), expected)
        seconds = seconds_per_call(runner.function, runner.args, budget, HOPELESS * to_beat)
        to_beat = min(to_beat, seconds)
        return seconds

    times = {each.__name__: attempt(check_and_time, each) for each in reversed(formulations)}
    settle()
    return times

"""Decides which plans to try, and which of the measured gains to believe.

Each round compiles one contender, in which every slow kernel takes its next candidate, and times each kernel
apart. The leaders then go into one finalist, which must beat the whole program again and again.
"""

import contextlib
import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tilewright.passes.kernels.choices import Choice
from tilewright.profiles import Timing
from tilewright.profiles.table import duration
from tilewright.tuning.budget import Budget
from tilewright.tuning.contenders import Arena, Contender
from tilewright.tuning.outcome import Change, Tuned

MOST_CANDIDATES = 12
MOST_KERNELS = 8
LEAST_SHARE = 0.02
# A contender must take this much less time. A simulation has no noise.
MARGIN, SIMULATED_MARGIN = 0.03, 0.005
# In a round, each side has as many turns as fit in this time.
MOST_TURNS, ROUND_SECONDS = 3, 0.2
# A finalist has as many bouts as there is time for, and may fail one in each `FORGIVEN_ONE_IN`.
LEAST_BOUTS, MOST_BOUTS, FORGIVEN_ONE_IN = 3, 12, 6


class _Lead(NamedTuple):
    """The kernel took `ratio` of its time in this contender, whose results were right."""

    ratio: float
    contender: Contender


class Search:
    def __init__(self, arena: Arena, budget: Budget, report: Callable[[str], None]) -> None:
        self._arena, self._budget, self._report, self._holder = arena, budget, report, arena.holder
        self._is_simulated = self._holder.compiled.is_simulated
        self._most = 1 - (SIMULATED_MARGIN if self._is_simulated else MARGIN)
        self._least_bouts = 1 if self._is_simulated else LEAST_BOUTS
        self._leads: dict[str, _Lead] = {}
        self._tried, self._notes = 0, list[str]()
        # Noise only ever adds time, so among turns the best one counts.
        turns = [self._turn(self._holder)]
        turns += (self._turn(self._holder) for _ in range(self._turns - 1))
        self._profile = min(turns, key=lambda turn: turn.seconds).profile()
        self._seconds = self._holder.seconds_by_plan(self._profile)

    def run(self) -> tuple[Tuned, Contender | None]:
        self._report(self._profile.title)
        for changes in self._rounds():
            if not self._has_time_for(changes):
                self._notes.append("The budget had no room for another round. A larger one would try more.")
                break
            self._round(changes)
        for changes in self._finalists():
            with self._surviving(changes):
                if (winner := self._finalist(changes)) and (times := self._bouts(winner)):
                    return self._outcome(winner, *times), winner
        return self._outcome(None, self._profile.seconds, self._profile.seconds), None

    def _has_time_for(self, changes: Mapping[str, Choice]) -> bool:
        """For this round and the finalist, which is compiled anew only if it joins several leaders."""
        builds = 1 + (len({*changes, *self._leads}) > 1)
        turns = 2 if self._is_simulated else 2 * (2 * self._turns + LEAST_BOUTS)
        # The first check also runs the holder.
        return self._budget.allows(builds, turns, builds + (not self._leads))

    def _rounds(self) -> Iterator[dict[str, Choice]]:
        """Plans that share a launch can't be timed apart, and so wait for each other."""
        slowest = [n for n, t in self._seconds.most_common() if t >= LEAST_SHARE * self._profile.seconds]
        queues = {name: self._candidates(name) for name in slowest[:MOST_KERNELS]}
        sharing = [set(self._holder.plans_of(block.launches)) for block in self._profile.blocks]
        while queues:
            changes: dict[str, Choice] = {}
            for name in list(queues):
                if all(names.isdisjoint(changes) for names in sharing if name in names):
                    queue = queues.pop(name)
                    if choice := next(queue, None):
                        changes[name], queues[name] = choice, queue  # Now behind those that wait.
            if changes:
                yield changes

    def _candidates(self, name: str) -> Iterator[Choice]:
        held, ranked = self._held(name), self._holder.compiled.questions[name].ranked()
        return itertools.islice((choice for choice in ranked if choice != held), MOST_CANDIDATES)

    def _held(self, name: str) -> Choice:
        compiled = self._holder.compiled
        return tuple(compiled.tuning.choices.get(name) or next(compiled.questions[name].ranked(), ()))

    def _round(self, changes: dict[str, Choice]) -> None:
        self._tried += len(changes)
        with self._surviving(changes):
            contender = self._compiled(changes)
            leading = self._leading(contender)
            if leading and not self._is_simulated:  # One lucky measurement is not enough.
                again = self._leading(contender)
                leading = {name: max(leading[name], again[name]) for name in leading if name in again}
            if leading and self._is_right(contender):
                self._leads |= {name: _Lead(ratio, contender) for name, ratio in leading.items()}
        gain = min(1, sum(map(self._gain, self._leads)) / self._profile.seconds)
        self._report(
            f"{self._tried} tried, " + (f"the best may save {gain:.0%}" if gain else "none is faster")
        )

    def _leading(self, contender: Contender) -> dict[str, float]:
        """The changed kernels that beat all before them, with their time over the holder's."""
        ours, theirs = [], []
        for _ in range(self._turns):
            ours.append(self._seconds_by_plan(contender))
            theirs.append(self._seconds if self._is_simulated else self._seconds_by_plan(self._holder))
        leading = {}
        for name in contender.changes:
            new, old = (min(turn[name] for turn in side) for side in (ours, theirs))
            if 0 < new < old * (self._leads[name].ratio if name in self._leads else self._most):
                leading[name] = new / old
        return leading

    def _seconds_by_plan(self, contender: Contender) -> Counter[str]:
        return contender.seconds_by_plan(self._turn(contender).profile())

    def _gain(self, name: str) -> float:
        return self._seconds[name] * (1 - self._leads[name].ratio)

    def _finalists(self) -> Iterator[dict[str, Choice]]:
        """All leaders together. One may slow its neighbours, so then the greatest gain alone."""
        choices = {name: lead.contender.changes[name] for name, lead in self._leads.items()}
        if choices:
            yield choices
        if len(choices) > 1 and self._budget.allows(1, 2 * self._least_bouts, 1):
            best = max(choices, key=self._gain)
            yield {best: choices[best]}

    def _finalist(self, changes: Mapping[str, Choice]) -> Contender | None:
        for lead in self._leads.values():
            if lead.contender.changes == changes:
                return lead.contender
        contender = self._compiled(changes)
        return contender if self._is_right(contender) else None

    def _bouts(self, finalist: Contender) -> tuple[float, float] | None:
        """The holder's time and the finalist's, if that wins repeatably."""
        if self._is_simulated:
            old, new = [self._profile.seconds], [self._turn(finalist).seconds]
        else:
            old, new = [], []
            while len(old) < LEAST_BOUTS or (len(old) < MOST_BOUTS and self._budget.allows(turns=2)):
                sides = [(self._holder, old), (finalist, new)]
                for side, times in reversed(sides) if len(old) % 2 else sides:  # Each goes first in turn.
                    times.append(self._turn(side).seconds)
        wins = sum(ours < self._most * theirs for ours, theirs in zip(new, old, strict=True))
        before, after = statistics.median(old), statistics.median(new)
        score = "simulated" if self._is_simulated else f"faster in {wins} of {len(old)} bouts"
        self._report(f"the finalist takes {duration(after)} against {duration(before)}, {score}")
        return (before, after) if len(old) - wins <= len(old) // FORGIVEN_ONE_IN else None

    def _compiled(self, changes: Mapping[str, Choice]) -> Contender:
        with self._budget.step("compile"):
            return self._arena.contender(changes)

    def _turn(self, contender: Contender) -> Timing:
        with self._budget.step("turn"):
            return self._arena.turn(contender)

    @property
    def _turns(self) -> int:
        fitting = int(ROUND_SECONDS / self._budget.cost("turn"))
        return 1 if self._is_simulated else max(1, min(MOST_TURNS, fitting))

    def _is_right(self, contender: Contender) -> bool:
        expected = self._arena.expected
        with self._budget.step("check"):
            is_right = self._arena.agrees(contender, expected)
        if not is_right:
            self._notes.append(f"{self._spelt(contender.changes)} gave other results, and was dropped.")
        return is_right

    @contextlib.contextmanager
    def _surviving(self, changes: Mapping[str, Choice]) -> Iterator[None]:
        """The cost model doesn't know every limit of a back end, and what it didn't choose may exceed one."""
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            self._notes.append(f"{self._spelt(changes)} failed, and was dropped: {cause}")

    def _spelt(self, changes: Mapping[str, Choice]) -> str:
        questions = self._holder.compiled.questions
        return "The candidate " + " with ".join(questions[n].spelt(choice) for n, choice in changes.items())

    def _outcome(self, winner: Contender | None, before: float, after: float) -> Tuned:
        def change(name: str, choice: Choice) -> Change:
            spelt = self._holder.compiled.questions[name].spelt
            seconds = before * self._seconds[name] / self._profile.seconds
            blocks = tuple(b for b in self._profile.blocks if name in self._holder.plans_of(b.launches))
            return Change(
                blocks, spelt(self._held(name)), spelt(choice), seconds, seconds * self._leads[name].ratio
            )

        changes = tuple(itertools.starmap(change, winner.changes.items())) if winner else ()
        target, notes = self._profile.target, tuple(dict.fromkeys(self._notes))
        return Tuned(
            self._arena.program, target, self._is_simulated, before, after, self._tried, changes, notes
        )

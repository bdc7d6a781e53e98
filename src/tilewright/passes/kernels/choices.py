"""Plans that measurements chose in place of the cost model's, and the others that are worth measuring.

A choice is plain data: the number of one of a group's schedules, and then a tile size for each of its axes.
"""

import contextlib
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from tilewright.ir.buffers import Buffer
from tilewright.passes.kernels.planning import Plan, Planner
from tilewright.passes.stages.groups import Group

Choice: TypeAlias = tuple[int, ...]

# The model is never so wrong that a plan is worth measuring at more than this many times its best time.
WORST_ESTIMATE = 3
# Choices are alike unless a tile size differs by this factor.
LEAST_DIFFERENCE = 1.9


class Question(NamedTuple):
    """How to run one kind of group."""

    planner: Planner
    group: Group
    private: set[Buffer]

    def plan(self, choice: Sequence[int]) -> Plan | None:
        """None unless the planner itself could have made the choice."""
        for number, schedule in enumerate(self.planner.schedules(self.group, self.private)):
            if tuple(choice[:1]) == (number,) and len(choice) == len(schedule.axes) + 1:
                options, sizes = (
                    self.planner.options(schedule),
                    dict(zip(schedule.axes, choice[1:], strict=True)),
                )
                if all(size in options[axis] for axis, size in sizes.items()):
                    plan = self.planner.best_of(schedule, {axis: [int(size)] for axis, size in sizes.items()})
                    return plan if math.isfinite(plan.time) else None
        return None

    def spelt(self, choice: Choice) -> str:
        """For example "64x128", or "32x256 streamed" if a loop within each tile covers the last size."""
        schedule = list(self.planner.schedules(self.group, self.private))[choice[0]]
        return ("x".join(map(str, choice[1:])) or "whole") + " streamed" * bool(schedule.stream)

    def ranked(self) -> Iterator[Choice]:
        """The model's own choice, and then the next best. Those that are much like a better one come last."""
        priced: list[tuple[float, Choice]] = []
        for number, schedule in enumerate(self.planner.schedules(self.group, self.private)):
            options = self.planner.options(schedule)
            for places, time in np.ndenumerate(self.planner.prices(schedule, options)[1]):
                sizes = (int(sizes[place]) for sizes, place in zip(options.values(), places, strict=True))
                priced.append((float(time), (number, *sizes)))
        priced.sort(key=lambda pair: pair[0])
        distinct, similar = list[Choice](), list[Choice]()
        for time, choice in priced:
            if not time <= WORST_ESTIMATE * priced[0][0] < math.inf:
                break
            if all(_differ(choice, better) for better in distinct):
                distinct.append(choice)
                yield choice
            else:
                similar.append(choice)
        yield from similar


class Choices:
    """Applies the `given` choices to one compilation. It notes the `questions`, and what it `took`."""

    def __init__(self, given: Mapping[str, Sequence[int]]) -> None:
        self._given = given
        self.questions: dict[str, Question] = {}
        self.took: dict[str, Choice] = {}

    def __call__(self, structure: str, planner: Planner, default: Plan, private: set[Buffer]) -> Plan:
        name = hashlib.sha256(f"{planner.traits}\n{structure}".encode()).hexdigest()[:32]
        question, plan = Question(planner, default.schedule.group, private), default
        choice: Sequence[int] = self.took.get(name, ())
        if self.questions.setdefault(name, question) is question:
            with contextlib.suppress(KeyError):
                choice = self._given[name]
        if choice and (chosen := question.plan(choice)):
            plan, self.took[name] = chosen, tuple(map(int, choice))
        return replace(plan, name=name)


def _differ(first: Choice, second: Choice) -> bool:
    pairs = zip(first[1:], second[1:], strict=False)
    return first[0] != second[0] or any(max(pair) >= LEAST_DIFFERENCE * min(pair) for pair in pairs)

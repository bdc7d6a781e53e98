"""Plans each kind of group once, however many layers repeat it."""

import functools
from collections.abc import Hashable, Iterable
from dataclasses import replace

from tilewright.ir.buffers import Buffer
from tilewright.ir.fingerprint import Form, form_of
from tilewright.passes.kernels.costs import Schedule
from tilewright.passes.kernels.planning import Plan, Planner
from tilewright.passes.stages.groups import Group


class Precedents:
    """The plans of the groups so far, by their structure."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._plans: dict[Hashable, Plan] = {}
        self._form = functools.cache(form_of)

    def like(self, group: Group, private: set[Buffer]) -> Plan:
        """The plan of this group, or of an earlier one that differs only in its buffers and variables."""
        return self._like(group, private)[1]

    def _like(self, group: Group, private: set[Buffer]) -> tuple[Hashable, Plan]:
        """Also gives the group's structure, which is the same in any process."""
        forms: list[Form] = list(map(self._form, group.stages))
        numbers: dict[Buffer, int] = {}
        structure = (
            tuple(form.text for form in forms),
            tuple(numbers.setdefault(buffer, len(numbers)) for form in forms for buffer in form.buffers),
            tuple(buffer in private for buffer in numbers),
            tuple(_places(axis.variables, group) for axis in group.axes),
        )
        key = structure, tuple(form.free for form in forms)
        if key not in self._plans:
            self._plans[key] = self._planner.plan(group, private)
        return structure, self._plans[key]

    def plan(self, group: Group, private: set[Buffer]) -> Plan:
        """The final plan of a kernel."""
        structure, earlier = self._like(group, private)
        plan = self._adapted(earlier, group, private)
        last_word = self._planner.last_word
        return last_word(repr(structure), self._planner, plan, private) if last_word else plan

    def _adapted(self, earlier: Plan, group: Group, private: set[Buffer]) -> Plan:
        if earlier.schedule.group is group:
            return earlier
        for schedule in self._planner.schedules(group, private):
            if _choices(schedule) == _choices(earlier.schedule):
                sizes = zip(schedule.axes, map(earlier.sizes.__getitem__, earlier.schedule.axes), strict=True)
                return replace(earlier, schedule=schedule, sizes=dict(sizes))
        return self._planner.plan(group, private)


def _places(variables: Iterable[object], group: Group) -> tuple[int, ...]:
    wanted = set(variables)
    every = (variable for stage in group.stages for variable in stage.variables)
    return tuple(place for place, variable in enumerate(every) if variable in wanted)


def _choices(schedule: Schedule) -> Hashable:
    axes = tuple(_places(axis.variables, schedule.group) for axis in schedule.axes)
    return axes, len(schedule.grid), _places(schedule.lanes, schedule.group)

"""What a function's earlier traces saw, which tells the next trace what not to take as constant."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

# A quantity's name in the user's terms, and how many of that name the trace has met before it.
_Key: TypeAlias = tuple[str, int]


@dataclass(frozen=True, eq=False)
class Course:
    """The values of a quantity so far. Quantities that were equal in every trace share one."""

    latest: object
    varies: bool


History: TypeAlias = dict[_Key, Course]


def foreseen(changes: Mapping[str, Hashable]) -> History:
    """A history in which the named quantities have varied already, and those with equal labels in step."""
    courses = {label: Course(None, varies=True) for label in changes.values()}
    return {(name, 0): courses[label] for name, label in changes.items()}


class Observer:
    """One trace's additions to a history. They count only once the trace has succeeded."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._seen: History = {}
        self._names: Counter[str] = Counter()
        self._sequels: dict[tuple[Course | None, object], Course] = {}

    def observe(self, name: str, value: object) -> Course:
        key = name, self._names[name]
        self._names[name] += 1
        earlier = self._history.get(key)
        varies = earlier is not None and (earlier.varies or earlier.latest != value)
        self._seen[key] = self._sequels.setdefault((earlier, value), Course(value, varies))
        return self._seen[key]

    def commit(self) -> None:
        self._history.update(self._seen)

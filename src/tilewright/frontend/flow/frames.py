"""The variables of one running function, and the jump that it may have made."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from tilewright.frontend.diagnostics import compile_error

UNBOUND: Any = object()
# What a variable holds on a path that will never read it.
IGNORED: Any = object()
# The variables that a frame adds to the user's, named as messages should name them.
RETURNED, JUMP = "the returned value", "the jump"


@dataclass(frozen=True, eq=False)
class Unsure:
    """What a variable holds that only some paths have bound."""

    is_bound: Any
    value: Any


class Way(enum.IntEnum):
    """How execution goes on from a statement."""

    ONWARD = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class Site(NamedTuple):
    """The variables that are live for each `Way` out of some statements, and those that they mention."""

    onward: frozenset[str]
    at_continue: frozenset[str] = frozenset()
    at_break: frozenset[str] = frozenset()
    at_return: frozenset[str] = frozenset()
    mentioned: frozenset[str] = frozenset()

    def live(self, ways: Collection[Way]) -> set[str]:
        return {JUMP, *[RETURNED] * (Way.RETURN in ways)}.union(*(self[way] for way in ways))


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class Frame:
    """`variables` is never called: its closure has the cells of the function's variables.

    A jump is Python's own where it leaves no traced body. Otherwise it only sets the variable `JUMP`, and
    `ways` has the values that this may hold when the program runs.
    """

    def __init__(self, variables: Callable[[], object]) -> None:
        self.cells = dict(zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True))
        self.cells |= {RETURNED: CellType(), JUMP: CellType()}
        self.depth = 0  # How many traced bodies are open in this function,
        self.loop_depths: list[int] = []  # and how many were when each of its running loops began.
        self.ways: frozenset[Way]
        self.narrow({Way.ONWARD})

    def __getitem__(self, name: str) -> Any:
        return contents(self.cells[name])

    def values(self) -> dict[str, Any]:
        return {name: contents(cell) for name, cell in self.cells.items()}

    def assign(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if value is UNBOUND or value is IGNORED:
                del self.cells[name].cell_contents
            else:
                self.cells[name].cell_contents = value

    def changed_since(self, values: Mapping[str, Any]) -> list[str]:
        return [name for name in self.cells if self[name] is not values[name]]

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Goes around a traced body, and undoes its assignments and jumps."""
        values, ways = self.values(), self.ways
        self.depth += 1
        try:
            yield
        finally:
            self.depth, self.ways = self.depth - 1, ways
            self.assign(values)

    def roots(self, site: Site) -> list[Any]:
        """The objects that the statements at `site` start from."""
        return [self[name] for name in self.cells if name in site.mentioned]

    def narrow(self, ways: Collection[Way]) -> None:
        self.ways = frozenset(ways)
        if len(ways) == 1:
            self.assign({JUMP: np.int8(*ways)})

    def is_running(self) -> Any:
        """Whether no jump has been made, as a bool or a traced one."""
        return Way.ONWARD in self.ways and (len(self.ways) == 1 or self[JUMP] == int(Way.ONWARD))

    def land(self, way: Way) -> None:
        """Execution has reached the target of this kind of jump."""
        if way in self.ways:
            self.narrow(self.ways - {way} | {Way.ONWARD})
            if len(self.ways) > 1:
                self.assign({JUMP: self[JUMP] * (self[JUMP] != int(way))})

    def leave_loop(self) -> None:
        self.land(Way.BREAK)

    def _jumps(self, way: Way, target_depth: int) -> bool:
        if self.depth > target_depth:
            self.narrow({way})
        return self.depth == target_depth

    def breaks(self) -> bool:
        """Whether Python's own `break` should follow."""
        return self._jumps(Way.BREAK, self.loop_depths[-1])

    def continues(self) -> bool:
        return self._jumps(Way.CONTINUE, self.loop_depths[-1])

    def returns(self, value: object) -> bool:
        self.assign({RETURNED: value})
        return self._jumps(Way.RETURN, 0)

    @property
    def returned(self) -> Any:
        return self[RETURNED]

    def finalising(self) -> None:
        if self.ways != {Way.ONWARD}:
            raise compile_error(
                "a jump that depends on a run-time value can't pass through `finally`. "
                "Move it out of the `try`"
            )

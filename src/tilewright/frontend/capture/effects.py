"""Tells a side effect that is only bookkeeping from state that the function computes with.

Side effects happen only while tracing. That is harmless for a *tally*, such as `traces += 1`: a line that
reads a value only to replace it. If the function also *uses* what it changes, no later call is like this one.
"""

import dis
import functools
import itertools
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tilewright.errors import Location
from tilewright.frontend.capture.statements import EFFECTS
from tilewright.frontend.diagnostics import user_location

# The key of a read or a change that concerns a whole object, such as `len` or `append`.
WHOLE: Any = object()


class Access(NamedTuple):
    """The user's `line` read or changed the item or attribute `key` of `owner`."""

    owner: Any
    key: Any
    name: str
    line: Location | None

    def concerns(self, other: "Access") -> bool:
        """Whether this reads the place of `other`, perhaps through an instance of its class."""
        owners = (self.owner, *(self.owner if isinstance(self.owner, type) else type(self.owner)).__mro__)
        return any(owner is other.owner for owner in owners) and (other.key is WHOLE or self.key == other.key)


def access(owner: object, key: object, name: str) -> Access:
    return Access(vars(owner) if isinstance(owner, ModuleType) else owner, key, name, user_location())


class Effects:
    """What one trace read from the objects outside it, and what it changed in them."""

    def __init__(self) -> None:
        self.reads: list[Access] = []
        self.changes: list[Access] = []

    def first_used(self, places: Iterable[Access], functions: list[FunctionType]) -> str | None:
        """The name of the first of these changed places that the `functions` also used."""
        for place in places:
            if any(_uses_variable(function, place) for function in functions):
                return place.name
            if any(read.concerns(place) and self._is_use(read, functions) for read in self.reads):
                return place.name
        return None

    def _is_use(self, read: Access, functions: list[FunctionType]) -> bool:
        if type(read.owner) is CellType:  # It is read when its function is copied, whatever that then does.
            return False
        here = [change for change in self.changes if change.line == read.line and change.owner is read.owner]
        is_replaced = any(read.key is WHOLE or read.concerns(change) for change in here)
        lines = [
            line
            for function in functions
            for line in _lines(function.__code__)
            if Location(function.__code__.co_filename, line.number) == read.line
        ]
        return not any(
            line.only_prints
            or line.effects == [("STORE_GLOBAL", read.key)]
            or (is_replaced and len(line.effects) == 1)
            for line in lines
        )


def _uses_variable(function: FunctionType, place: Access) -> bool:
    """Loads of globals and closure variables can't be watched, so this looks for them in the code."""
    if function.__globals__ is place.owner:
        kind, name = "GLOBAL", place.key
    else:
        cells = dict(zip(map(id, function.__closure__ or ()), function.__code__.co_freevars, strict=True))
        kind, name = "DEREF", cells.get(id(place.owner))
    return any(
        not (line.only_prints or line.effects == [(f"STORE_{kind}", name)])
        for line in _lines(function.__code__)
        if (f"LOAD_{kind}", name) in line.instructions
    )


class _Line(NamedTuple):
    """One line of bytecode, as the names of its instructions and their operands."""

    number: int
    instructions: list[tuple[str, Any]]

    @property
    def effects(self) -> list[tuple[str, Any]]:
        """The instructions by which the values of this line go anywhere."""
        return [
            (name, operand)
            for (before, _), (name, operand) in itertools.pairwise([("", None), *self.instructions])
            if name.startswith(EFFECTS) and (before, name) != ("LOAD_CONST", "RETURN_VALUE")
        ]

    @property
    def only_prints(self) -> bool:
        return self.instructions[0] == ("LOAD_GLOBAL", "print") and self.effects == [("POP_TOP", None)]


@functools.lru_cache(maxsize=256)
def _lines(code: CodeType) -> list[_Line]:
    """The lines of this code, and of the code nested in it."""
    lines: dict[int, _Line] = {}
    for instruction in dis.get_instructions(code):
        number = (instruction.positions and instruction.positions.lineno) or 0
        lines.setdefault(number, _Line(number, [])).instructions.append(
            (instruction.opname, instruction.argval)
        )
    nested = (
        line for constant in code.co_consts if isinstance(constant, CodeType) for line in _lines(constant)
    )
    return [*lines.values(), *nested]

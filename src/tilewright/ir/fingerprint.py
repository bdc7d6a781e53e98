"""The structure of code as text, by which equal work is done once and equal blocks are shared and cached."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import Overrides, overrides_at
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block
from tilewright.ir.statements import Assign, Loop, Statement, walk
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine

# Code never depends on a constant's contents, which it gets by address.
IGNORED = ("name", "location", "data", "plans")


def fingerprint(block: Block, machine: Machine) -> str:
    """Equal for blocks that differ only in names and statements' locations, in this process or any other."""
    return hashlib.sha256(f"{machine.traits}\n{_spelt(block)[0]}".encode()).hexdigest()[:32]


class Form(NamedTuple):
    """Statements with one `text` and the same `free` variables do the same, each to its own `buffers`."""

    text: str
    free: tuple[Var, ...]
    buffers: tuple[Buffer, ...]


def form_of(statement: Statement) -> Form:
    text, parts = _spelt(statement)
    bound = {variable for inner in walk([statement]) for variable in inner.binds}
    free = (part for part in parts if type(part) is Var and part not in bound)
    return Form(text, tuple(free), tuple(part for part in parts if type(part) is Buffer))


def _spelt(root: object) -> tuple[str, list[Any]]:
    """A row of text for each distinct part; and the parts."""
    rows: list[str] = []
    parts: list[Any] = []
    numbers: dict[int, str] = {}

    def spell(value: Any) -> str:
        if type(value) is int:
            return str(value)
        if type(value) is tuple:
            return f"({','.join(map(spell, value))})"
        if (number := numbers.get(id(value))) is not None:
            return number
        if (fields := _structure(value.__class__)) is None:
            return _spell_leaf(value, spell)
        # Operands first, so that a long chain of operations doesn't recurse.
        for expr in value.expressions if isinstance(value, Statement) else ():
            spell(expr)
        # Only a loop with a location looks out for signals.
        watches = isinstance(value, Loop) and value.location is not None
        rows.append(
            type(value).__name__
            + "!" * watches
            + (_overrides(value) if isinstance(value, Assign) else "")
            + ",".join([spell(getattr(value, field)) for field in fields])
        )
        parts.append(value)
        return numbers.setdefault(id(value), f"#{len(rows)}")

    spell(root)
    return "\n".join(rows), parts


def _overrides(stage: Assign) -> str:
    """A back end reads these from the location, so they count though a scope's name doesn't."""
    overrides = overrides_at(stage.location)
    return "" if overrides == Overrides() else repr(overrides)


@functools.cache
def _structure(kind: type) -> tuple[str, ...] | None:
    """The fields that can affect code. A failure is spelt whole: its location is part of its message."""
    if not dataclasses.is_dataclass(kind) or kind is ex.Failure:
        return None
    return tuple(field.name for field in dataclasses.fields(kind) if field.name not in IGNORED)


def _spell_leaf(value: Any, spell: Callable[[Any], str]) -> str:
    if isinstance(value, np.dtype):
        return f"{value.kind}{value.itemsize}"
    if isinstance(value, frozenset):
        return repr(sorted(map(spell, value)))
    return repr(value)

"""Names for blocks' code, by which equal blocks are shared and cached."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir.levels import Block
from tilewright.ir.statements import Loop, Statement
from tilewright.machine import Machine


def fingerprint(block: Block, machine: Machine) -> str:
    """Equal for blocks that differ only in names and statements' locations, in this process or any other."""
    rows = [machine.traits]
    numbers: dict[int, str] = {}

    def spell(value: Any) -> str:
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
            + ",".join([spell(getattr(value, field)) for field in fields])
        )
        return numbers.setdefault(id(value), f"#{len(rows)}")

    spell(block)
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:32]


@functools.cache
def _structure(kind: type) -> tuple[str, ...] | None:
    """The fields that can affect code. A failure is spelt whole: its location is part of its message."""
    if not dataclasses.is_dataclass(kind) or kind is ex.Failure:
        return None
    return tuple(field.name for field in dataclasses.fields(kind) if field.name not in ("name", "location"))


def _spell_leaf(value: Any, spell: Callable[[Any], str]) -> str:
    if isinstance(value, np.dtype):
        return f"{value.kind}{value.itemsize}"
    if isinstance(value, frozenset):
        return repr(sorted(map(spell, value)))
    return repr(value.tobytes() if isinstance(value, np.ndarray) else value)

"""Shows the programs behind a compiled model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilewright.program import Program


class Call(NamedTuple):
    """One run of a compiled part of a model, which `program(*arguments)` repeats."""

    program: Program
    arguments: tuple[Any, ...]


# Not one for each thread, since autograd runs backward passes on threads of its own.
WATCHERS: dict[object, list[Call]] = {}


@contextmanager
def watch() -> Iterator[list[Call]]:
    """Gives a list, to which every run of a compiled part within the block is added."""
    WATCHERS[key := object()] = []
    try:
        yield WATCHERS[key]
    finally:
        del WATCHERS[key]

"""Places in the user's own code, and errors that point at them."""

import linecache
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple, TypeAlias

Tile: TypeAlias = int | tuple[int, ...] | None


class UserScope(NamedTuple):
    """What `tw.scope` says of a part of a kernel."""

    name: str
    tile: Tile = None
    buffers: int | None = None


class Location(NamedTuple):
    """A line of the user's source. What does the work of several has the others as `inlined`."""

    file: str
    line: int
    scope: UserScope | None = None
    inlined: tuple["Location", ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def brief(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    @property
    def parts(self) -> tuple["Location", ...]:
        """Each line by itself, in the order that they ran."""
        return (*self.inlined, self._replace(inlined=())) if self.inlined else (self,)

    def including(self, others: Iterable["Location | None"]) -> "Location":
        """For what also does the work of other lines."""
        *inlined, own = self.parts
        parts = dict.fromkeys((*(part for other in others if other for part in other.parts), *inlined))
        return self._replace(inlined=tuple(part for part in parts if part != own))

    def describe(self, message: str) -> str:
        """`message`, prefixed with this place and followed by its source text."""
        text = linecache.getline(self.file, self.line).strip()
        return f"{self}: {message}" + (f"\n    {text}" if text else "")


class NodeLocation(Location):
    """A model's node, in place of a line of Python. `file` describes it, and `line` is its position."""

    def __str__(self) -> str:
        return self.file

    @property
    def brief(self) -> str:
        return self.file

    def describe(self, message: str) -> str:
        return f"{self.file}: {message}"


class Overrides(NamedTuple):
    """The options of `tw.jit` that a scope can set for its own part."""

    tile: Tile = None
    buffers: int | None = None


def overrides_at(location: Location | None) -> Overrides:
    return Overrides(*location.scope[1:]) if location and location.scope else _NO_OVERRIDES


_NO_OVERRIDES = Overrides()


def scope_names(locations: Iterable[Location]) -> list[str]:
    return list(dict.fromkeys(part.scope.name for place in locations for part in place.parts if part.scope))


def printable(text: str) -> str:
    """The user's text on one line, with escapes for whatever isn't a visible character."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def check_tile_and_buffers(tile: Tile, buffers: int | None) -> None:
    sizes = tile if isinstance(tile, tuple) and tile else (tile,)
    if tile is not None and not all(type(size) is int and size > 0 for size in sizes):
        raise ValueError(f"tile must be a positive int or a tuple of them, not {tile!r}")
    if not (buffers is None or (type(buffers) is int and 0 <= buffers <= 2)):
        raise ValueError(f"buffers must be None, 0, 1 or 2, not {buffers!r}")


class CompileError(Exception):
    """The function can't be compiled. The message gives the user's file and line, and a way out."""


class InvalidIRError(Exception):
    """A verifier rejected a graph: a fault in the compiler, not in the user's program."""

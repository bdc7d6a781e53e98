"""`tw.scope`: names a part of a kernel, and overrides how that part is compiled."""

import contextlib
import contextvars
import operator
from collections.abc import Iterator
from typing import Any

from tilewright.errors import Location, Tile, UserScope, check_tile_and_buffers

_current: contextvars.ContextVar[UserScope | None] = contextvars.ContextVar("user scope", default=None)


@contextlib.contextmanager
def scope(name: str, tile: Tile = None, buffers: int | None = None) -> Iterator[None]:
    """Names what is computed inside it, for IR text, profiles and reports. It changes no value.

    >>> with scope("gate", tile=(32, 64)):
    ...     print(1 + 1)
    2

    Args:
        name: Any text. Nested scopes' names are joined by "/".
        tile: As for `tw.jit`, but for this part alone. By default, that of the scope around it.
        buffers: Likewise.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"tw.scope takes a name first, not {name!r}")
    tile = tuple(map(_fixed, tile)) if isinstance(tile, tuple) else _fixed(tile)
    check_tile_and_buffers(tile, buffers)
    if outer := _current.get():
        name, tile = f"{outer.name}/{name}", tile or outer.tile
        buffers = outer.buffers if buffers is None else buffers
    with inside(UserScope(name, tile, buffers)):
        yield


def _fixed(size: Any) -> Any:
    """A size may come from a symbolic shape or argument. The program then serves only its present value."""
    return operator.index(size) if hasattr(size, "__index__") and not isinstance(size, bool) else size


@contextlib.contextmanager
def inside(part: UserScope | None) -> Iterator[None]:
    token = _current.set(part)
    try:
        yield
    finally:
        _current.reset(token)


def current_scope() -> UserScope | None:
    return _current.get()


def in_current_scope(location: Location | None) -> Location | None:
    return location._replace(scope=inner) if location and (inner := _current.get()) else location

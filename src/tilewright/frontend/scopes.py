"""`tw.scope`: names a part of a kernel, and overrides how that part is compiled."""

import contextlib
import contextvars
from collections.abc import Iterator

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
    check_tile_and_buffers(tile, buffers)
    if outer := _current.get():
        name, tile = f"{outer.name}/{name}", tile or outer.tile
        buffers = outer.buffers if buffers is None else buffers
    token = _current.set(UserScope(name, tile, buffers))
    try:
        yield
    finally:
        _current.reset(token)


def current_scope() -> UserScope | None:
    return _current.get()


def in_current_scope(location: Location | None) -> Location | None:
    return location._replace(scope=inner) if location and (inner := _current.get()) else location

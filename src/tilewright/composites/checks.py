"""Conditions on values, which raise an error when the program runs, and the list of such effects."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager

from tilewright.composites.constants import is_constant, same_value, upstream, value_of
from tilewright.ir.control import Require
from tilewright.ir.tensor import Checked, Full, Node, current_scope

# One list for each scope around the present point, the innermost last.
_collected: contextvars.ContextVar[tuple[list[Node], ...]] = contextvars.ContextVar("effects", default=())


@contextmanager
def collecting(effects: list[Node], outermost: bool = False) -> Iterator[None]:
    """Effects made inside this block are added to `effects`, which a graph or a control node lists."""
    token = _collected.set((effects,) if outermost else (*_collected.get(), effects))
    try:
        yield
    finally:
        _collected.reset(token)


def record(effect: Node) -> None:
    _collected.get()[-1].append(effect)


def earlier_effects() -> Iterator[Node]:
    """Those that are sure to have run by now."""
    return (effect for effects in _collected.get() for effect in effects)


def _settled(valid: Node, error: type[Exception], message: str) -> bool:
    """Tests a constant condition at once. A failure inside a loop or a branch waits until that runs."""
    if not is_constant(valid):
        return False
    if not value_of(valid).all():
        if current_scope() is None:
            raise error(message)
        return False
    # Memory that nothing wrote may hold something else when the program runs.
    return not any(isinstance(node, Full) and node.value is None for node in upstream(valid))


def checked(value: Node, valid: Node, error: type[Exception], message: str) -> Node:
    """`value`, once `valid`, which has its shape, is known to hold everywhere."""
    if value.size == 0 or _settled(valid, error, message):
        return value
    record(check := Checked(value, valid, error.__name__, message))
    return check


def require(valid: Node, error: type[Exception], message: str) -> None:
    """Ends the call here unless the 0-d `valid` holds."""
    repeats = (isinstance(other, Require) and same_value(other.valid, valid) for other in earlier_effects())
    if not _settled(valid, error, message) and not any(repeats):
        record(Require(valid, error.__name__, message))

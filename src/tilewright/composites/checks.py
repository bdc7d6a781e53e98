"""Conditions on values, which raise an error when the program runs."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager

from tilewright.composites.constants import is_constant, upstream, value_of
from tilewright.composites.views import broadcast_to
from tilewright.ir.tensor import Checked, Full, Node

_collected: contextvars.ContextVar[list[Node]] = contextvars.ContextVar("checks")


@contextmanager
def collecting(checks: list[Node]) -> Iterator[None]:
    """Checks made inside this block are added to `checks`, which a front end lists in its graph."""
    token = _collected.set(checks)
    try:
        yield
    finally:
        _collected.reset(token)


def checked(value: Node, valid: Node, error: type[Exception], message: str) -> Node:
    """`value`, once `valid` is known to hold everywhere. A constant condition is tested at once."""
    if value.size == 0:
        return value
    if is_constant(valid):
        if not value_of(valid).all():
            raise error(message)
        # Memory that nothing wrote may hold something else when the program runs.
        if not any(isinstance(node, Full) and node.value is None for node in upstream(valid)):
            return value
    check = Checked(value, broadcast_to(valid, value.shape), error.__name__, message)
    _collected.get().append(check)
    return check

"""Conditions on values, which raise an error when the program runs, and the list of such effects."""

import contextvars
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from tilewright.composites.constants import digest, is_constant, same_value, upstream, value_of
from tilewright.ir.control import Require, Scalar
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Checked, Full, Node, current_scope


class Effects(list[Node]):
    """Those of one scope, in order. `filed` finds them by a Scalar's variable, or by their input's digest."""

    def __init__(self) -> None:
        self.filed: dict[object, list[Node]] = defaultdict(list)


# One for each scope around the present point, the innermost last.
_collected: contextvars.ContextVar[tuple[Effects, ...]] = contextvars.ContextVar("effects", default=())


@contextmanager
def collecting(effects: Effects, outermost: bool = False) -> Iterator[None]:
    """Effects made inside this block are added to `effects`, which a graph or a control node lists."""
    token = _collected.set((effects,) if outermost else (*_collected.get(), effects))
    try:
        yield
    finally:
        _collected.reset(token)


def record(effect: Node) -> None:
    (effects := _collected.get()[-1]).append(effect)
    if isinstance(effect, Scalar | Require):
        effects.filed[digest(*effect.operands)].append(effect)
    if isinstance(effect, Scalar):
        effects.filed[effect.variable].append(effect)


def _earlier(key: object) -> Iterator[Node]:
    """Only those effects that are sure to have run by now."""
    return (effect for effects in _collected.get() for effect in effects.filed.get(key, ()))


def earlier_effects_on(x: Node) -> Iterator[Node]:
    """The Scalars and Requires of this same value."""
    return (effect for effect in _earlier(digest(x)) if same_value(effect.operands[0], x))


def source_of(variable: Var) -> Node | None:
    """The tensor that a variable was read from."""
    return next((scalar.operands[0] for scalar in _earlier(variable)), None)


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
    repeats = (isinstance(other, Require) for other in earlier_effects_on(valid))
    if not _settled(valid, error, message) and not any(repeats):
        record(Require(valid, error.__name__, message))

"""What `tw.verify` reports."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import Location
from tilewright.ir.tensor import Node
from tilewright.verification.calls import Outcome
from tilewright.verification.references import Difference, distance


class VerificationError(AssertionError):
    """`step` is the first that differs from NumPy: "trace", a pass, a target or "tw.parallel"."""

    def __init__(
        self, message: str, step: str = "", operation: str | None = None, location: Location | None = None
    ) -> None:
        super().__init__(message)
        self.step, self.operation, self.location = step, operation, location


@dataclass(frozen=True, repr=False)
class Verification:
    """What `tw.verify` gives if all is well. `steps` has a remark on each step that it checked, in order."""

    title: str
    steps: dict[str, str]

    def __repr__(self) -> str:
        width = max(map(len, self.steps))
        return "\n".join(
            [self.title, *(f"  {step:<{width}}  {remark}" for step, remark in self.steps.items())]
        )


class Culprit(NamedTuple):
    node: Node
    evidence: str


def shown(value: Any) -> str:
    """With just the digits that tell it from its neighbours."""
    return str(np.asarray(value)[()])


def scoped(location: Location | None, message: str) -> str:
    if location is None:
        return message
    return location.describe(message + (f" (in the scope {location.scope.name!r})" if location.scope else ""))


def described(found: Difference, ours: Outcome, numpys: Outcome) -> str:
    if isinstance(ours, Exception) or isinstance(numpys, Exception) or found.place is None:
        return f"It {_in_short(ours, numpys)}\nNumPy {_in_short(numpys, ours)}"
    (name, value), (_, right) = ours[found.place], numpys[found.place]
    if found.index is None or value.shape != right.shape:
        first, second = (f"{each.dtype} of shape {each.shape}" for each in (value, right))
        return f"{name} is {first}, where NumPy gives {second}."
    element, values = f"{name}{list(found.index) or ''}", (shown(x[found.index]) for x in (value, right))
    text = "{} is {}, where NumPy gives {}.".format(element, *values)
    if found.allowed:
        text += f" Rounding explains up to {found.allowed:.1g}."
    return text + f" Wrong: {found.count:,} of {value.size:,} elements." * bool(found.index)


def _in_short(outcome: Outcome, other: Outcome) -> str:
    if isinstance(outcome, Exception):
        return f"raises {type(outcome).__name__}: {outcome}"
    if isinstance(other, Exception):
        return "raises nothing."
    return f"has the arrays {', '.join(name for name, _ in outcome)}."


def closeness(ours: Outcome, numpys: Outcome) -> str:
    if isinstance(ours, Exception):
        return f"raises {type(ours).__name__}"
    largest = 0.0
    for (_, value), (_, right) in zip(ours, [] if isinstance(numpys, Exception) else numpys, strict=False):
        if value is not right and value.shape == right.shape:
            apart = distance(value, right)
            largest = max(largest, apart.max(initial=0, where=np.isfinite(apart)))
    return f"within {largest:.1e}" if largest else "equal"

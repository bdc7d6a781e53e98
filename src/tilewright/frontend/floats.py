"""Python floats whose values arrive when the program runs."""

from tilewright.frontend.trace import require_active
from tilewright.frontend.traced import TracedNumber
from tilewright.ir.tensor import Node


class TracedFloat(TracedNumber):
    """`node` is a 0-d float64.

    `value` is what Python computes for it in the call being traced, unless it depends on an array or a
    loop. Whatever uses that pins the arguments it came from.
    """

    def __init__(self, node: Node, value: float | None = None) -> None:
        super().__init__()
        self._node, self.value = node, value

    @property
    def node(self) -> Node:
        require_active(self.trace)
        return self._node

    def known(self, purpose: str = "Python", way_out: str = "Use NumPy's functions on it") -> float:
        if self.value is None:
            return float(super().known(purpose, way_out))
        self._pin(purpose, way_out)
        return self.value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

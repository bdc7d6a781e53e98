"""NumPy's rules for memory order.

The compiler lays out intermediate values as it likes. These strides decide only what the user can observe:
whether a reshape is a view, and the order of a returned array. Symbolic sizes count as greater than 1
here, and `copying` makes up for that.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tilewright.composites import guards
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Shape

# Axes from the outermost in memory to the innermost.
Order: TypeAlias = Sequence[int]


class Layout(NamedTuple):
    """`strides` count elements."""

    shape: Shape
    strides: Shape

    def is_dense(self, order: Order) -> bool:
        step: Int = 1
        for axis in reversed(order):
            if self.shape[axis] != 1 and guards.canonical(self.strides[axis] - step) != 0:
                return 0 in self.shape
            step *= self.shape[axis]
        return True

    @property
    def c_contiguous(self) -> bool:
        return self.is_dense(range(len(self.shape)))

    @property
    def f_contiguous(self) -> bool:
        return self.is_dense(range(len(self.shape))[::-1])

    def copy_order(self, letter: str | None = "K") -> Order:
        """The order of a copy made with `order=letter`."""
        axes, letter = range(len(self.shape)), (letter or "K").upper()
        if letter == "A":
            letter = "F" if self.f_contiguous and not self.c_contiguous else "C"
        if letter == "K" and not self.c_contiguous:
            return sorted(axes, key=lambda axis: -_length(self.strides[axis]))
        return named_order("C" if letter == "K" else letter, len(axes))


def _length(stride: Int) -> int:
    """A number that orders a stride among the others."""
    if isinstance(stride, int):
        return abs(stride)

    def factor(atom: sym.Atom) -> int:
        value = guards.example(atom)
        # A size of 0 or 1 in the example must not make two strides tie.
        return max(abs(sym.typical(atom) if value is None else value), 2) * (-1 if atom.bounds[1] <= 0 else 1)

    return abs(sum(c * math.prod(map(factor, monomial)) for monomial, c in sym.terms(stride).items())) or 1


def named_order(letter: str | None, ndim: int) -> Order:
    if letter not in (None, "C", "F", "c", "f"):
        raise ValueError(f"order {letter!r} isn't permitted here")
    return range(ndim)[:: -1 if letter in ("F", "f") else 1]


def _steps(layout: Layout, ndim: int) -> list[int | None]:
    """The length of each stride, or None for an axis that has no say in the order."""
    own = [None if size == 1 else _length(stride) for size, stride in zip(*layout, strict=True)]
    return [*[None] * (ndim - len(own)), *own]


def _voted_order(axes: Order, ballots: Sequence[Sequence[int | None]]) -> list[int]:
    """An insertion sort, in which an axis passes another only if every ballot that ranks both says so."""
    order: list[int] = []
    for axis in axes:
        place = len(order)
        for earlier in reversed(range(len(order))):
            pairs = ((ballot[axis], ballot[order[earlier]]) for ballot in ballots)
            votes = [own < other for own, other in pairs if own is not None and other is not None]
            if not all(votes):
                break
            place = earlier if votes else place
        order.insert(place, axis)
    return order


def common_order(layouts: Sequence[Layout], ndim: int) -> Order:
    """The order of an element-wise result: its operands' where they agree, and otherwise C."""
    ballots = [[step or None for step in _steps(layout, ndim)] for layout in layouts]
    return _voted_order(range(ndim)[::-1], ballots)[::-1]


def joined_order(layouts: Sequence[Layout], ndim: int) -> Order:
    """The order of a concatenation, which NumPy sorts from the other end."""
    return _voted_order(
        range(ndim), [[step and -step for step in _steps(layout, ndim)] for layout in layouts]
    )


def without_axes(order: Order, axes: Sequence[int]) -> Order:
    return [axis - sum(gone < axis for gone in axes) for axis in order if axis not in axes]

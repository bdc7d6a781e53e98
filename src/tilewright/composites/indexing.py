"""Reading and writing the part of a tensor that an index picks out."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.composites import elementwise as el
from tilewright.composites import guards, sizes, slices
from tilewright.composites.checks import checked
from tilewright.composites.constants import same_value
from tilewright.composites.ranges import limits
from tilewright.composites.views import broadcast_shape, broadcast_to, broadcasting, reshape, view
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Gather, IndexMap, Node, Shape, Update


@dataclass(frozen=True, eq=False)
class Region:
    """Some elements of a tensor. `positions` give the map's lookups, and broadcast to its shape."""

    map: IndexMap
    positions: tuple[Node, ...] = ()

    @staticmethod
    def whole(shape: Shape) -> Region:
        return Region(IndexMap.of(shape, lambda *index: index))

    def part(self, inner: Region) -> Region:
        """A region of this region, whose own positions must be scalars."""
        index = self.map(inner.map.index, self.map.lookups)
        map = IndexMap(inner.map.axes, index, self.map.lookups + inner.map.lookups)
        return Region(map, self.positions + inner.positions)

    def same_as(self, other: Region) -> bool:
        return self.map.same_as(other.map) and all(map(same_value, self.positions, other.positions))

    def read(self, x: Node) -> Node:
        return Gather(x, self.map, self._spread_positions()) if self.positions else view(x, self.map)

    def write(self, x: Node, value: Node, reducer: str | None = None) -> Node:
        """`x`, with `value` stored in this region or combined into it."""
        value = broadcast_to(value, self.map.shape)
        return x if 0 in value.shape else Update(x, value, self.map, self._spread_positions(), reducer)

    def _spread_positions(self) -> tuple[Node, ...]:
        return tuple(broadcast_to(position, self.map.shape) for position in self.positions)


def position(index: Node, size: Int, axis: int) -> Node:
    """A user's index as a safe position: a negative one counts from the end, and one out of range raises."""
    low, high = limits(index := el.cast(index, I64))
    if all(sizes.fits(value, I32) for value in (low, high, size)):
        index = el.cast(index, I32)
    if not guards.proved(low):
        index = slices.from_the_end(index, size)
    if guards.proved(low + size) and guards.presume_within(high + 1, size):
        return el.cast(index, I64)
    require_elements(index, size, axis)
    valid = el.both(el.less_equal(0, index), el.less(index, size))
    return el.cast(checked(index, valid, IndexError, slices.out_of_bounds(axis, size)), I64)


def require_elements(index: Node, size: Int, axis: int) -> None:
    """Raises if `index` picks from an empty axis, where even position 0 isn't safe."""
    wanted = functools.reduce(sym.minimum, (1, *index.shape))
    sizes.ensure(size - wanted, IndexError, slices.out_of_bounds(axis, size))


def picking(shape: Shape, positions: Mapping[int, Node], place: int) -> Region:
    """`positions`, by axis, broadcast together. Their dimensions go at `place` among the other axes."""
    try:
        picked = broadcast_shape(*(node.shape for node in positions.values()), error=IndexError)
    except IndexError as error:
        raise IndexError(f"shape mismatch in the indexing arrays: {error}") from None
    others = [size for axis, size in enumerate(shape) if axis not in positions]
    axes = sym.axes_for([*others[:place], *picked, *others[place:]])
    remaining = iter(axes[:place] + axes[place + len(picked) :])
    lookups = {axis: Var("p", shape[axis]) for axis in positions}
    index = tuple(lookups[axis] if axis in lookups else next(remaining) for axis in range(len(shape)))
    trailing = (1,) * (len(others) - place)
    aligned = tuple(reshape(node, node.shape + trailing) for node in positions.values())
    return Region(IndexMap(axes, index, tuple(lookups.values())), aligned)


def picking_along(shape: Shape, positions: Node, axis: int) -> Region:
    """One position along `axis` for each element of the result. The other axes broadcast."""
    if positions.ndim != len(shape):
        raise ValueError("the indices and the array must have the same number of dimensions")
    others = (*shape[:axis], 1, *shape[axis + 1 :])
    try:
        spread = broadcasting(others, broadcast_shape(others, positions.shape, error=IndexError))
    except IndexError as error:
        raise IndexError(f"shape mismatch between the array and its indices: {error}") from None
    lookup = Var("p", shape[axis])
    index = (*spread.index[:axis], lookup, *spread.index[axis + 1 :])
    return Region(IndexMap(spread.axes, index, (lookup,)), (positions,))


def take(x: Node, positions: Node, axis: int) -> Node:
    return picking(x.shape, {axis: positions}, axis).read(x)

"""How one tensor passes through a control node. One whose shape varies goes flat, after its sizes."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tilewright.composites import sizes, views
from tilewright.ir import symbolic as sym
from tilewright.ir.control import Control, Result
from tilewright.ir.dtypes import I64, DType
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node, Shape

# Makes the next parameter or result of a control node.
Source: TypeAlias = Callable[[Shape, DType], Node]


@dataclass(frozen=True)
class Varying:
    """A size that differs from path to path."""

    most: int

    @staticmethod
    def of(*alternatives: Int | Varying) -> Varying:
        limits = (size.most if isinstance(size, Varying) else sym.bounds(size)[1] for size in alternatives)
        return Varying(int(min(max(limits), sym.LARGEST_SIZE)))

    def __repr__(self) -> str:
        return "?"


class Passage(NamedTuple):
    dtype: DType
    shape: tuple[Int | Varying, ...]

    @property
    def varies(self) -> bool:
        return any(isinstance(size, Varying) for size in self.shape)

    @property
    def least_shape(self) -> Shape:
        return tuple(0 if isinstance(size, Varying) else size for size in self.shape)

    def joined(self, other: Passage) -> Passage | None:
        if (self.dtype, len(self.shape)) != (other.dtype, len(other.shape)):
            return None
        pairs = zip(self.shape, other.shape, strict=True)
        return Passage(self.dtype, tuple(a if a == b else Varying.of(a, b) for a, b in pairs))

    def widened(self, grown: Passage) -> Passage:
        pairs = zip(self.shape, grown.shape, strict=True)
        shape = (Varying(sym.LARGEST_SIZE) if isinstance(a, Varying) and a != b else b for a, b in pairs)
        return Passage(self.dtype, tuple(shape))

    def packed(self, node: Node) -> list[Node]:
        pairs = zip(node.shape, self.shape, strict=True)
        varying = [sizes.as_node(size) for size, form in pairs if isinstance(form, Varying)]
        return [*varying, views.reshape(node, (node.size,))] if varying else [node]

    def unpacked(self, source: Source) -> Node:
        shape = tuple(
            sizes.read(source((), I64), 0, size.most + 1) if isinstance(size, Varying) else size
            for size in self.shape
        )
        if not self.varies:
            return source(shape, self.dtype)
        return views.reshape(source((sym.product(shape),), self.dtype), shape)


def results_of(control: Control) -> Source:
    places = itertools.count()
    return lambda shape, _: Result(control, next(places), shape)

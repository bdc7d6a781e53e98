"""The tensor level: a pure graph over a few primitives. Each constructor applies its type rule.

Nothing broadcasts or converts by itself here; `tilewright.composites` builds that from views and casts.
A node remembers when it was made, which is the program's order, and the user's line at that time.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tilewright.errors import Location
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I64, DType, Number
from tilewright.ir.operators import OPERATORS, REDUCERS
from tilewright.ir.symbolic import Int, Var

Shape: TypeAlias = tuple[Int, ...]


@dataclass(frozen=True, eq=False)
class Scope:
    """The body of a loop or a branch. The program's own top level is None."""

    parent: Scope | None

    def encloses(self, other: Scope | None) -> bool:
        return other is not None and (other is self or self.encloses(other.parent))


_location: contextvars.ContextVar[Location | None] = contextvars.ContextVar("location", default=None)
_scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)
_times = itertools.count()


@contextmanager
def located(location: Location | None) -> Iterator[None]:
    """Nodes made inside this block come from `location`."""
    token = _location.set(location)
    try:
        yield
    finally:
        _location.reset(token)


@contextmanager
def inside(scope: Scope | None) -> Iterator[None]:
    """Nodes made inside this block belong to `scope`."""
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def current_scope() -> Scope | None:
    return _scope.get()


@dataclass(frozen=True, eq=False)
class IndexMap:
    """Takes an index into `shape` to an index into another tensor.

    `axes` is the generic index that `index` is written in. `lookups` are further variables of `index`,
    whose values come from tensors: see `Gather` and `Update`.
    """

    axes: tuple[Int, ...]
    index: tuple[Int, ...]
    lookups: tuple[Var, ...] = ()

    @staticmethod
    def of(
        shape: Iterable[Int], function: Callable[..., Iterable[Int]], lookups: Iterable[Var] = ()
    ) -> IndexMap:
        """For example, a transpose is `IndexMap.of((n, m), lambda i, j: (j, i))`."""
        axes = sym.axes_for(shape)
        return IndexMap(axes, tuple(function(*axes)), tuple(lookups))

    @property
    def shape(self) -> Shape:
        return tuple(axis.size if isinstance(axis, Var) else 1 for axis in self.axes)

    def __call__(self, index: Sequence[Int], looked_up: Sequence[Int] = ()) -> tuple[Int, ...]:
        pairs = zip((*self.axes, *self.lookups), (*index, *looked_up), strict=True)
        values = {axis: value for axis, value in pairs if isinstance(axis, Var)}
        return tuple(sym.substitute(entry, values) for entry in self.index)

    def after(self, inner: IndexMap) -> IndexMap:
        """The map that applies `inner`, and then this one."""
        return IndexMap(inner.axes, self(inner.index), inner.lookups)

    @property
    def depth(self) -> int:
        return max(map(sym.depth, self.index), default=0)

    def is_identity(self, source: Shape) -> bool:
        return self.shape == source and self.index == self.axes

    def same_as(self, other: IndexMap) -> bool:
        if self.shape != other.shape or len(self.lookups) != len(other.lookups):
            return False
        return self(other.axes, other.lookups) == other.index


@dataclass(eq=False, repr=False)
class Node:
    """A tensor value. Subclasses are the primitives."""

    shape: Shape = field(init=False)
    dtype: DType = field(init=False)
    location: Location | None = field(init=False, default_factory=_location.get)
    scope: Scope | None = field(init=False, default_factory=_scope.get)
    time: int = field(init=False, default_factory=_times.__next__)

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.infer()

    def infer(self) -> tuple[Shape, DType]:
        """The type rule. It raises TypeError for operands that don't fit."""
        raise NotImplementedError

    @property
    def shape_needs(self) -> Shape:
        """The integers that must be known to make room for it. Values reach them through `control.Scalar`."""
        return self.shape

    @property
    def tiling_needs(self) -> Shape:
        """The integers that must be known to cut its work into tiles."""
        return self.shape

    @property
    def tiled_ahead(self) -> bool:
        """Whether its tiling may be computed before it starts, or only by the program that runs it."""
        return True

    def attributes(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names: tuple[str, ...] = self.__match_args__
        return {name: getattr(self, name) for name in names}

    @functools.cached_property
    def operands(self) -> list[Node]:
        values = (
            v for value in self.attributes().values() for v in (value if type(value) is tuple else (value,))
        )
        return [value for value in values if isinstance(value, Node)]

    def rebuilt(self, replace: Callable[[Node], Node]) -> Node:
        """A new node like this one, on replaced operands."""

        def visit(value: Any) -> Any:
            if isinstance(value, Node):
                return replace(value)
            return tuple(map(visit, value)) if type(value) is tuple else value

        return type(self)(*map(visit, self.attributes().values()))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Int:
        return sym.product(self.shape)


def require(condition: bool, message: str) -> None:
    if not condition:
        raise TypeError(message)


@dataclass(eq=False, repr=False)
class Input(Node):
    """What an argument or a constant holds when the program starts."""

    buffer: Buffer

    def infer(self) -> tuple[Shape, DType]:
        return self.buffer.shape, self.buffer.dtype


@dataclass(eq=False, repr=False)
class Full(Node):
    """One value everywhere. None leaves the contents undefined, as `np.empty` does."""

    value: Number | None
    sizes: Shape
    element: DType

    def infer(self) -> tuple[Shape, DType]:
        return self.sizes, self.element


@dataclass(eq=False, repr=False)
class Iota(Node):
    """Each element is an int64 computed from its index: the one entry of `formula.index`."""

    formula: IndexMap

    def infer(self) -> tuple[Shape, DType]:
        require(len(self.formula.index) == 1, "an iota has one formula")
        return self.formula.shape, I64


@dataclass(eq=False, repr=False)
class Map(Node):
    """An element-wise operator on tensors of one shape. `to` is the type that a cast gives."""

    operator: str
    inputs: tuple[Node, ...]
    to: DType | None = None

    def infer(self) -> tuple[Shape, DType]:
        require(len({x.shape for x in self.inputs}) == 1, f"the operands of {self.operator} differ in shape")
        require((self.operator == "cast") == (self.to is not None), "a cast, and only a cast, names its type")
        dtype = OPERATORS[self.operator].result_type(tuple(x.dtype for x in self.inputs))
        return self.inputs[0].shape, dtype if self.to is None else self.to


@dataclass(eq=False, repr=False)
class View(Node):
    """`result[i] = source[map(i)]`: every slice, reshape, transpose and broadcast."""

    source: Node
    map: IndexMap

    def infer(self) -> tuple[Shape, DType]:
        require(
            len(self.map.index) == self.source.ndim and not self.map.lookups, "the map doesn't fit the source"
        )
        return self.map.shape, self.source.dtype


@dataclass(eq=False, repr=False)
class Gather(Node):
    """`result[i] = source[map(i, positions[0][i], ...)]`.

    Each of `positions` is an int64 tensor of the result's shape, already within the range of its
    variable in `map.lookups`: pass users' indices through `Checked` first.
    """

    source: Node
    map: IndexMap
    positions: tuple[Node, ...]

    def infer(self) -> tuple[Shape, DType]:
        _check_lookups(self.source, self.map, self.positions)
        return self.map.shape, self.source.dtype


@dataclass(eq=False, repr=False)
class Update(Node):
    """`base`, but with `result[map(i, positions[0][i], ...)] = value[i]`.

    Only `positions` (see `Gather`) may send two elements to one place. Then the last in C order
    wins, or with a `reducer` all of them combine with what was there.
    """

    base: Node
    value: Node
    map: IndexMap
    positions: tuple[Node, ...] = ()
    reducer: str | None = None

    def infer(self) -> tuple[Shape, DType]:
        _check_lookups(self.base, self.map, self.positions)
        require(
            (self.value.shape, self.value.dtype) == (self.map.shape, self.base.dtype), "the value doesn't fit"
        )
        return self.base.shape, self.base.dtype

    @property
    def tiling_needs(self) -> Shape:
        return self.shape + self.value.shape


def _check_lookups(source: Node, map: IndexMap, positions: tuple[Node, ...]) -> None:
    require(len(map.index) == source.ndim and len(map.lookups) == len(positions), "the map doesn't fit")
    require(
        all((p.shape, p.dtype) == (map.shape, I64) for p in positions),
        "positions are int64, of the map's shape",
    )


@dataclass(eq=False, repr=False)
class Checked(Node):
    """`value` where `valid` holds. Anywhere else it is 0, and the call raises `error(message)`.

    List it in `Graph.effects`, so that it runs even if its value is never used.
    """

    value: Node
    valid: Node
    error: str
    message: str

    def infer(self) -> tuple[Shape, DType]:
        require(
            (self.valid.shape, self.valid.dtype) == (self.value.shape, dtypes.BOOL),
            "the condition doesn't fit",
        )
        return self.value.shape, self.value.dtype


@dataclass(eq=False, repr=False)
class Reduce(Node):
    """Combines the elements along `axes`, which the result lacks, in any order."""

    reducer: str
    source: Node
    axes: tuple[int, ...]

    def infer(self) -> tuple[Shape, DType]:
        require(
            self.reducer in REDUCERS and set(self.axes) <= set(range(self.source.ndim)), "no such reduction"
        )
        shape = tuple(size for axis, size in enumerate(self.source.shape) if axis not in self.axes)
        return shape, OPERATORS[self.reducer].result_type((self.source.dtype,) * 2)

    @property
    def tiling_needs(self) -> Shape:
        return self.source.shape


@dataclass(eq=False, repr=False)
class Scan(Node):
    """The running reduction along `axis`."""

    reducer: str
    source: Node
    axis: int

    def infer(self) -> tuple[Shape, DType]:
        require(self.reducer in REDUCERS and 0 <= self.axis < self.source.ndim, "no such scan")
        return self.source.shape, OPERATORS[self.reducer].result_type((self.source.dtype,) * 2)


@dataclass(eq=False, repr=False)
class Sort(Node):
    """Along the last axis, the positions of the `count` least keys, in order; ties keep theirs.

    Keys are uint32 or uint64: composites map other types, and NaN, onto their order.
    """

    keys: Node
    count: Int

    def infer(self) -> tuple[Shape, DType]:
        require(
            self.keys.ndim > 0 and self.keys.dtype in (dtypes.U32, dtypes.U64),
            "keys are rows of unsigned integers",
        )
        return (*self.keys.shape[:-1], self.count), I64

    @property
    def tiling_needs(self) -> Shape:
        return *self.keys.shape, self.count


@dataclass(eq=False, repr=False)
class Contract(Node):
    """A two-operand einsum. Labels name dimensions; those that `labels` lacks are summed over."""

    left: Node
    right: Node
    left_labels: tuple[int, ...]
    right_labels: tuple[int, ...]
    labels: tuple[int, ...]

    def sizes(self) -> dict[int, Int]:
        sizes: dict[int, Int] = {}
        for operand, labels in ((self.left, self.left_labels), (self.right, self.right_labels)):
            require(len(labels) == operand.ndim, "each dimension needs a label")
            for label, size in zip(labels, operand.shape, strict=True):
                require(sizes.setdefault(label, size) == size, "dimensions with one label differ in size")
        return sizes

    def infer(self) -> tuple[Shape, DType]:
        sizes = self.sizes()
        dtype = OPERATORS["multiply"].result_type((self.left.dtype, self.right.dtype))
        return tuple(sizes[label] for label in self.labels), dtype

    @property
    def tiling_needs(self) -> Shape:
        return self.left.shape + self.right.shape


@dataclass(frozen=True)
class Graph:
    """A program at the tensor level.

    `arguments` are the buffers that a call passes in. `outputs` gives the final contents of each
    result buffer, and of each argument that the program writes. `effects` run even if nothing uses
    them. `sizes` are the integers that a call passes in: symbolic dimensions, strides and Python ints.
    """

    name: str
    arguments: tuple[Buffer, ...]
    outputs: tuple[tuple[Buffer, Node], ...]
    effects: tuple[Node, ...] = ()
    sizes: tuple[Var, ...] = ()

    def nodes(self) -> list[Node]:
        """Every node that matters, in the program's order."""
        pending = [node for _, node in self.outputs] + list(self.effects)
        seen = set()
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += node.operands
        return sorted(seen, key=lambda node: node.time)

"""Chooses which dimensions, strides and Python ints are symbolic, and has each call read their values."""

import itertools
import math
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tilewright.frontend.capture.history import Observer
from tilewright.frontend.capture.ledger import Slot
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.recording import Recording
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import Array
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Graph, Input, Shape, View
from tilewright.steps import Op

# Sums of a few sizes below this still fit the int32 lanes of an index mask.
USUAL_EXTENT = 1 << 30
# A call that neither takes nor makes an array this large says little about the calls worth tuning for.
SUBSTANTIAL = 50_000
MOST_CHANNELS, FEWEST_PIXELS = 4, 500
MOST_LIKELY_ELEMENTS = 1 << 44
# Beyond this, counts of bytes overflow an int64.
MOST_ELEMENTS = 1 << 55

# From one trace of a call to the next: by a size's name, None to fix it, or a label that its equals share.
Lessons: TypeAlias = Mapping[str, Hashable]


class Geometry(NamedTuple):
    """`strides` count steps of `unit` bytes. `order` lists the axes from the innermost in memory."""

    shape: Shape
    strides: Shape
    unit: int
    order: tuple[int, ...]

    @staticmethod
    def of(array: Array, unit: int) -> "Geometry":
        """An axis with one element may have any stride, so it gets the one that C order would give it."""
        strides, following = [0] * array.ndim, 1
        for axis in reversed(range(array.ndim)):
            size = array.shape[axis]
            strides[axis] = array.strides[axis] // unit if size > 1 and array.size else following
            following = abs(strides[axis]) * max(size, 1)
        order = sorted(range(array.ndim), key=lambda axis: (abs(strides[axis]), -axis))
        return Geometry(array.shape, tuple(strides), unit, tuple(order))

    @property
    def numbers(self) -> tuple[Int, ...]:
        """As a launcher compares it."""
        return *self.shape, *(stride * self.unit for stride in self.strides)


class Sizes:
    """`dynamic` is the option of `tw.jit`."""

    def __init__(
        self, recording: Recording, observer: Observer, dynamic: bool | None, lessons: Lessons
    ) -> None:
        self.examples: dict[Var, int] = {}
        self._recording, self._observer, self._dynamic, self._lessons = recording, observer, dynamic, lessons
        self._variables: dict[object, Var] = {}
        self._named: dict[str, Var] = {}
        self._unchanged: set[Var] = set()
        self._inner: set[Var] = set()  # Dimensions other than an array's first.
        self._integers: set[str] = set()  # The names of Python ints.
        self._counts: list[Int] = []  # Of each array's elements.

    def integer(self, slot: Slot) -> Any:
        """What the function gets for a Python int."""
        size = self._size(slot, slot.name, slot.value, (Op.READ_INTEGER,), low=None if slot.value < 0 else 0)
        if not isinstance(size, Var):
            return slot.require_value()
        self._integers.add(slot.name)
        slot.require_type()
        slot.require(Op.HAS_VALUE, numbers=[size])
        return self._recording.integer(size)

    def geometry(self, slot: Slot, unit: int) -> Geometry:
        """The array's shape and strides. The caller must guard them."""
        array: Array = slot.value
        example = Geometry.of(array, unit)
        shape = tuple(self._dimension(slot, axis - array.ndim, size) for axis, size in enumerate(array.shape))
        self._counts.append(sym.product(shape))
        strides = list(example.strides)
        # The stride of an axis that starts where the one inside it ends, as a formula and in the example.
        dense: tuple[Int, int] = 1, 1
        for axis in example.order:
            if (stride := sym.static(strides[axis])) == 0:
                continue
            sign, size = -1 if stride < 0 else 1, array.shape[axis]
            if abs(stride) != dense[1] and size > 1:
                dense = self._stride(slot, axis, abs(stride), sign * unit), abs(stride)
            strides[axis] = dense[0] * sign
            dense = dense[0] * (shape[axis] if shape[axis] != 0 else 1), dense[1] * max(size, 1)
        return example._replace(shape=shape, strides=tuple(strides))

    def _dimension(self, slot: Slot, axis: int, size: int) -> Int:
        """Until they change, a 1 is for broadcasting, and a long array's tiny last axes are channels."""
        array: Array = slot.value
        name, read = dimension_name(slot.name, axis, array.ndim), (Op.READ_SIZE, axis + array.ndim)
        is_fixed = size == 1 or axis in _channel_axes(array.shape)
        found = self._size(slot, name, size, read, is_fixed_at_first=is_fixed, kin=(array.shape, axis))
        if isinstance(found, Var) and axis > -array.ndim:
            self._inner.add(found)
        return found

    def _stride(self, slot: Slot, axis: int, length: int, unit: int) -> Int:
        name, read = stride_name(slot.name, axis), (Op.READ_STRIDE, axis, unit)
        return 1 if length == 1 else self._size(slot, name, length, read, low=1)

    def _size(
        self,
        slot: Slot,
        name: str,
        example: int,
        read: tuple[Op, *tuple[int, ...]],
        low: int | None = 0,
        is_fixed_at_first: bool = False,
        kin: object = None,
    ) -> Int:
        """Sizes that have changed in step share a variable. So do unchanged ones of one `kin`."""
        course = self._observer.observe(name, example)
        starts_symbolic = self._dynamic and slot.is_argument and not is_fixed_at_first
        if (
            self._dynamic is False
            or self._lessons.get(name, name) is None
            or not (course.varies or starts_symbolic)
            or abs(example) >= sym.LARGEST_SIZE
        ):
            return example
        family = course, None if course.varies else kin or object()
        key = self._lessons.get(name, family), example, low
        if key not in self._variables:
            extent = USUAL_EXTENT if abs(example) < USUAL_EXTENT else sym.LARGEST_SIZE
            least = 1 - extent if low is None else low
            variable = self._variables[key] = Var(
                identifier(name), extent, least, hint=max(example, sym.UNKNOWN_SIZE)
            )
            self.examples[variable] = example
            self._unchanged |= set() if course.varies else {variable}
            self._recording.size(variable, example)
            slot.require_type()
            slot.require(read[0], variable, (least, extent - 1, *read[1:]))
        self._named[name] = self._variables[key]
        return self._variables[key]

    def lessons(self, graph: Graph) -> Lessons:
        """What the trace has found out too late, if another would make a faster program of it."""
        nodes = graph.nodes() if self.examples else []
        same: dict[Int, Int] = {size: self._recording.canonical(size) for size in self.examples}
        fixed: set[Int] = {value for value in same.values() if isinstance(value, int)}
        short = {size for size in self._inner & self._unchanged if self.examples[size] <= MOST_CHANNELS}
        for shape in {node.shape for node in nodes} if short else ():
            lengths = [sym.typical(sym.substitute(size, self.examples)) for size in shape]
            fixed |= {same[size] for size in short.intersection(shape[k] for k in _channel_axes(lengths))}
        # Stages fuse only along sizes that are one variable.
        computed = {size for node in nodes if not isinstance(node, Input | View) for size in node.shape}
        used = [same[size] for size in computed & same.keys()]
        lessons = {name: None if same[size] in fixed else same[size] for name, size in self._named.items()}
        # An int stays an input of the saved program, even where only one value fits.
        lessons = {name: x for name, x in lessons.items() if x is not None or name not in self._integers}
        return lessons if None in lessons.values() or len(set(used)) < len(used) else {}

    def settle_hints(self, graph: Graph) -> None:
        """A small call is planned for as if its sizes had grown in proportion, until it is substantial."""
        counts = dict.fromkeys([*self._counts, *(node.size for node in graph.nodes())])
        known = [count for count in counts if sym.free(count) <= self.examples.keys()]
        if (most := max(map(self.example, known), default=0)) > MOST_ELEMENTS:
            raise compile_error(f"{graph.name} makes too big an array: {most:,} elements", MemoryError)
        for doublings in range(SUBSTANTIAL.bit_length()):
            for variable, example in self.examples.items():
                variable.hint = min(max(example, 1) << doublings, sym.most(variable))
            if any(sym.typical(count) >= SUBSTANTIAL for count in known):
                break
        for count in counts:
            self._moderate_hints(count)

    def _moderate_hints(self, count: Int) -> None:
        """Guesses multiply, as in an outer product. They are halved until that is plausible."""
        for _ in range(sym.LARGEST_SIZE.bit_length()):
            if sym.typical(count) <= MOST_LIKELY_ELEMENTS:
                return
            halved = {v: max(sym.typical(v) // 2, self.examples.get(v, 1)) for v in sym.free(count)}
            for variable, hint in halved.items():
                variable.hint = hint

    def example(self, value: Int) -> int:
        return sym.static(sym.substitute(value, self.examples))


def _channel_axes(shape: Sequence[int]) -> range:
    """The tiny axes that end a long array, counted from the end."""
    count = len([*itertools.takewhile(lambda size: 0 < size <= MOST_CHANNELS, reversed(shape))])
    return range(-count if math.prod(shape[: len(shape) - count]) >= FEWEST_PIXELS else 0, 0)


def dimension_name(array: str, axis: int, ndim: int) -> str:
    return f"{array}.shape[{axis % ndim - ndim}] of {ndim}"


def stride_name(array: str, axis: int) -> str:
    return f"{array}.strides[{axis}]"


def identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "x"

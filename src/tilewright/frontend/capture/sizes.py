"""Chooses which dimensions, strides and Python ints are symbolic, and has each call read their values."""

import re
from typing import Any, NamedTuple

from tilewright.frontend.capture.history import Observer
from tilewright.frontend.capture.ledger import Slot
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.recording import Recording
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import Array
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Graph, Shape
from tilewright.steps import Op

# Sums of a few sizes below this still fit the int32 lanes of an index mask.
USUAL_EXTENT = 1 << 30
# A call whose arrays all have fewer elements says little about the calls that are worth tuning for.
SUBSTANTIAL = 50_000
MOST_CHANNELS, FEWEST_PIXELS = 4, 500
# The lengths to plan for, by highest rank, where the example is too small to tell.
LIKELY_LENGTHS = {1: 1 << 20, 2: 1024, 3: 256, 4: 256, 5: 32, 6: 16}
MOST_LIKELY_ELEMENTS = 1 << 44
# Beyond this, counts of bytes overflow an int64.
MOST_ELEMENTS = 1 << 55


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

    def __init__(self, recording: Recording, observer: Observer, dynamic: bool | None) -> None:
        self.examples: dict[Var, int] = {}
        self._recording, self._observer, self._dynamic = recording, observer, dynamic
        self._variables: dict[object, Var] = {}
        self._most_elements = self._highest_rank = 0

    def integer(self, slot: Slot) -> Any:
        """What the function gets for a Python int."""
        size = self._size(slot, slot.name, slot.value, (Op.READ_INTEGER,), low=None if slot.value < 0 else 0)
        if not isinstance(size, Var):
            return slot.require_value()
        slot.require_type()
        slot.require(Op.HAS_VALUE, numbers=[size])
        return self._recording.integer(size)

    def geometry(self, slot: Slot, unit: int) -> Geometry:
        """The array's shape and strides. The caller must guard them."""
        array: Array = slot.value
        self._most_elements = max(self._most_elements, array.size)
        self._highest_rank = max(self._highest_rank, array.ndim)
        example = Geometry.of(array, unit)
        shape = tuple(self._dimension(slot, axis - array.ndim, size) for axis, size in enumerate(array.shape))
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
        """Until they change, a 1 is for broadcasting, and a long array's tiny last axis is channels."""
        array: Array = slot.value
        name, read = dimension_name(slot.name, axis, array.ndim), (Op.READ_SIZE, axis + array.ndim)
        is_fixed = size == 1 or (
            axis == -1 and 0 < size <= MOST_CHANNELS and array.size >= FEWEST_PIXELS * size
        )
        return self._size(slot, name, size, read, is_fixed_at_first=is_fixed, kin=(array.shape, axis))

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
            or not (course.varies or starts_symbolic)
            or abs(example) >= sym.LARGEST_SIZE
        ):
            return example
        key = (course, low, None if course.varies else kin or object())
        if key not in self._variables:
            extent = USUAL_EXTENT if abs(example) < USUAL_EXTENT else sym.LARGEST_SIZE
            least = 1 - extent if low is None else low
            variable = self._variables[key] = Var(
                identifier(name), extent, least, hint=max(example, sym.UNKNOWN_SIZE)
            )
            self.examples[variable] = example
            self._recording.size(variable, example)
            slot.require_type()
            slot.require(read[0], variable, (least, extent - 1, *read[1:]))
        return self._variables[key]

    def settle_hints(self, graph: Graph) -> None:
        """Only when the trace ends is its largest array known."""
        for variable, example in self.examples.items():
            likely = LIKELY_LENGTHS.get(min(self._highest_rank, max(LIKELY_LENGTHS)), sym.UNKNOWN_SIZE)
            variable.hint = max(example, 1 if self._most_elements >= SUBSTANTIAL else likely)
        for count in dict.fromkeys(node.size for node in graph.nodes()):
            if sym.free(count) <= self.examples.keys() and (known := self.example(count)) > MOST_ELEMENTS:
                raise compile_error(f"{graph.name} makes too big an array: {known:,} elements", MemoryError)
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


def dimension_name(array: str, axis: int, ndim: int) -> str:
    return f"{array}.shape[{axis % ndim - ndim}] of {ndim}"


def stride_name(array: str, axis: int) -> str:
    return f"{array}.strides[{axis}]"


def identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "x"

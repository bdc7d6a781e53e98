"""Turns the arrays and numbers that a trace meets into the arguments of its graph."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import CompileError
from tilewright.frontend.capture import foreign, overlaps
from tilewright.frontend.capture.constants import is_constant
from tilewright.frontend.capture.ledger import Slot
from tilewright.frontend.capture.overlaps import Placed, Region, address_of
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.recording import Recording
from tilewright.ir import dtypes
from tilewright.ir.buffers import Buffer, Space
from tilewright.ir.dtypes import Array, DType
from tilewright.steps import ALIGNED, WRITEABLE, Input, Op


class _Flat(NamedTuple):
    """The buffer of a shared region, and the first array that was found in it."""

    buffer: Buffer
    tracer: Any
    anchor: Slot


class Inputs:
    """`sources` says where a call finds each buffer, and `arrays` lists the memory that they cover."""

    def __init__(self, recording: Recording, shared: Sequence[Region]) -> None:
        self.sources: dict[Buffer, Input] = {}
        self.arrays: list[Placed] = []
        self.foreign: dict[Slot, Slot] = {}  # Other libraries' arrays, by their NumPy views.
        self._copies: dict[Slot, Slot] = {}  # Aligned copies in native byte order, by their originals.
        self._recording, self._shared = recording, shared
        self._flats: dict[Region, _Flat] = {}
        self._names: set[str] = set()

    def number(self, slot: Slot) -> Any:
        """A Python float or a NumPy scalar, as a run-time value."""
        slot.require_type()
        buffer = self._buffer(slot, "argument", _checked_dtype(slot, np.asarray(slot.value).dtype), (), ())
        self.sources[buffer] = Input(slot.index, is_scalar=True)
        if type(slot.value) is float:
            return self._recording.number(buffer, slot.value, lambda: require_bits(slot))
        return self._recording.scalar(buffer)

    def foreign_array(self, slot: Slot) -> Any:
        slot.require_type()
        try:
            view = slot.through(foreign.to_numpy, slot.name)
        except CompileError as error:
            raise compile_error(f"{slot.name} {error}.") from None
        self.foreign[view] = slot
        return self.array(view)

    def array(self, slot: Slot) -> Any:
        array: Array = slot.value
        if type(array) not in (np.ndarray, np.memmap):
            raise compile_error(
                f"{slot.name} is a {type(array).__name__}, whose own rules compiled code wouldn't follow. "
                "Use np.asarray of it, if its plain elements are what you mean."
            )
        dtype = _checked_dtype(slot, array.dtype)
        if is_constant(array):
            slot.require_identity()
            buffer = self._buffer(slot, "constant", dtype, array.shape, None)
            buffer.data = array
            return self._recording.array(buffer, writeable=False)

        slot.require_type()
        _require_layout(slot, ALIGNED)
        region, passed = Region.of(array), slot
        if not (array.flags.aligned and array.dtype.isnative):
            passed = self._copies[slot] = slot.through(_plain_copy, slot.name)
        elif array.size and (shared := next((r for r in self._shared if r.contains(region)), None)):
            return self._window(slot, shared)
        buffer = self._buffer(slot, "argument", dtype, array.shape, _element_strides(passed.value))
        self.sources[buffer] = Input(passed.index)
        if array.size:
            self.arrays.append(Placed(slot, region, buffer))
        return self._recording.array(buffer, _is_writeable(array))

    def _window(self, slot: Slot, shared: Region) -> Any:
        array: Array = slot.value
        offset = address_of(array) - shared.start
        if shared in self._flats:
            overlaps.guard_distance(slot, self._flats[shared].anchor)
        else:
            length = (shared.end - shared.start) // array.itemsize
            buffer = self._buffer(slot, "argument", _checked_dtype(slot, array.dtype), (length,), (1,))
            self.sources[buffer] = Input(slot.index, offset=-offset)
            self._flats[shared] = _Flat(buffer, self._recording.array(buffer), slot)
        flat = self._flats[shared]
        self.arrays.append(Placed(slot, Region.of(array), flat.buffer))
        layout = (array.shape, _element_strides(array), offset // array.itemsize)
        return self._recording.window(flat.tracer, *layout, _is_writeable(array))

    def _buffer(
        self, slot: Slot, space: Space, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None
    ) -> Buffer:
        name = re.sub(r"\W+", "_", slot.name, flags=re.ASCII).strip("_") or "x"
        if name in self._names:
            name = f"{name}_{slot.index}"
        self._names.add(name)
        return Buffer(name, space, dtype, shape, strides)

    def _written(self, written: Collection[Buffer]) -> list[Slot]:
        return [a.slot for a in self.arrays if a.buffer in written and _is_writeable(a.slot.value)]

    def guard_writes(self, written: Collection[Buffer]) -> None:
        for slot in self._written(written):
            if overlaps.may_overlap_itself(slot.value):
                raise compile_error(
                    f"{slot.name} is written, but its elements overlap each other. Pass a copy."
                )
            _require_layout(slot, ALIGNED | WRITEABLE)
        overlaps.guard_overlaps(self.arrays, written)

    def publish_writes(self, written: Collection[Buffer]) -> None:
        """Adds the steps that follow the computation, where it didn't write the caller's own NumPy array."""
        for slot in self._written(written):
            ledger = slot.ledger
            if slot in self._copies:
                ledger.call(_copy_back, ledger.tuple_of([slot, self._copies[slot]]))
            if slot in self.foreign:
                ledger.call(foreign.note_write, self.foreign[slot])


def require_bits(slot: Slot) -> Any:
    """Guards a float or a NumPy scalar by value. Equality would confuse the zeros, and never match NaN."""
    slot.require(Op.HAS_BITS, slot.value, [np.asarray(slot.value).nbytes])
    return slot.value


def _is_writeable(array: Array) -> bool:
    """`flags.writeable` would warn for what np.broadcast_arrays gives."""
    return bool(array.flags.num & WRITEABLE)


def _require_layout(slot: Slot, flags: int) -> None:
    array: Array = slot.value
    slot.require(Op.HAS_LAYOUT, array.dtype, (flags, array.flags.num & flags, *array.shape, *array.strides))


def _checked_dtype(slot: Slot, dtype: DType) -> DType:
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if native not in dtypes.SUPPORTED:
        raise compile_error(
            f"{slot.name} has the dtype {dtype}, which isn't supported. "
            "Convert it to bool, an integer type, float16, bfloat16, float32 or float64."
        )
    return dtypes.SUPPORTED[dtypes.SUPPORTED.index(native)]


def _element_strides(array: Array) -> tuple[int, ...]:
    """An axis with one element may have any stride, so it gets the one that C order would give it."""
    strides, following = [], 1
    for size, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        strides.append(stride // array.itemsize if size > 1 and array.size else following)
        following = strides[-1] * max(size, 1)
    return tuple(strides[::-1])


def _plain_copy(array: Array) -> Array:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _copy_back(pair: tuple[Array, Array]) -> None:
    np.copyto(*pair)

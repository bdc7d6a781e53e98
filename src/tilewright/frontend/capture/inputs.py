"""Turns the arrays and numbers that a trace meets into the arguments of its graph."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright import foreign
from tilewright.devices import DeviceView
from tilewright.errors import CompileError
from tilewright.frontend.capture import overlaps
from tilewright.frontend.capture.constants import is_constant
from tilewright.frontend.capture.ledger import Slot
from tilewright.frontend.capture.overlaps import Placed, Region, address_of
from tilewright.frontend.capture.sizes import Geometry, Sizes, identifier
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.recording import Recording
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer, Space
from tilewright.ir.dtypes import Array, DType
from tilewright.ir.tensor import Shape
from tilewright.steps import ALIGNED, WRITEABLE, Input, Op


class _Flat(NamedTuple):
    """The buffer of a shared region, and the first array that was found in it."""

    buffer: Buffer
    tracer: Any
    anchor: Slot


class Inputs:
    """`sources` says where a call finds each buffer, and `arrays` lists the memory that they cover."""

    def __init__(self, recording: Recording, sizes: Sizes, shared: Sequence[Region]) -> None:
        self.sizes, self.device = sizes, "cpu"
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
        buffer.by_value, self.sources[buffer] = True, Input(slot.index, is_scalar=True)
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
        if isinstance(view.value, DeviceView):
            if self.device not in ("cpu", view.value.place):
                raise compile_error(
                    f"{slot.name} is on {view.value.place}, but another array is on {self.device}. "
                    "Move them to one device."
                )
            self.device = view.value.place
        return self.array(view)

    def array(self, slot: Slot) -> Any:
        array: Array = slot.value
        if type(array) not in (np.ndarray, np.memmap) and not isinstance(array, DeviceView):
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
        is_aligned, region = array.flags.aligned and array.dtype.isnative, Region.of(array)
        if (
            is_aligned
            and array.size
            and (shared := next((r for r in self._shared if r.contains(region)), None))
        ):
            return self._window(slot, shared)
        if not is_aligned and isinstance(array, DeviceView):
            raise compile_error(f"{slot.name} isn't aligned to the size of its elements. Pass a copy.")
        # It may start at any byte, as weights in a mapped file do.
        is_plain = is_aligned or (array.dtype.isnative and not any(s % array.itemsize for s in array.strides))
        geometry = self.sizes.geometry(slot, array.itemsize if is_plain else 1)
        _require_layout(slot, geometry, ALIGNED)
        passed, strides = slot, geometry.strides
        if not is_plain:
            passed = self._copies[slot] = slot.through(plain_copy, slot.name)
            strides = sym.dense_strides(geometry.shape)
        buffer = self._buffer(slot, "argument", dtype, geometry.shape, strides)
        self.sources[buffer] = Input(passed.index)
        if 0 not in geometry.shape:
            self.arrays.append(Placed(slot, region, buffer, geometry))
        return self._recording.array(buffer, _is_writeable(array))

    def _window(self, slot: Slot, shared: Region) -> Any:
        array: Array = slot.value
        offset, geometry = address_of(array) - shared.start, Geometry.of(array, array.itemsize)
        _require_layout(slot, geometry, ALIGNED)
        if shared in self._flats:
            overlaps.guard_distance(slot, self._flats[shared].anchor)
        else:
            length = (shared.end - shared.start) // array.itemsize
            buffer = self._buffer(slot, "argument", _checked_dtype(slot, array.dtype), (length,), (1,))
            self.sources[buffer] = Input(slot.index, offset=-offset, is_window=True)
            self._flats[shared] = _Flat(buffer, self._recording.array(buffer), slot)
        flat = self._flats[shared]
        self.arrays.append(Placed(slot, Region.of(array), flat.buffer, geometry))
        layout = (array.shape, geometry.strides, offset // array.itemsize)
        return self._recording.window(flat.tracer, *layout, _is_writeable(array))

    def _buffer(self, slot: Slot, space: Space, dtype: DType, shape: Shape, strides: Shape | None) -> Buffer:
        name = identifier(slot.name)
        if name in self._names:
            name = f"{name}_{slot.index}"
        self._names.add(name)
        return Buffer(name, space, dtype, shape, strides)

    def _written(self, written: Collection[Buffer]) -> list[Placed]:
        return [a for a in self.arrays if a.buffer in written and _is_writeable(a.slot.value)]

    def guard_writes(self, written: Collection[Buffer]) -> None:
        for array in self._written(written):
            for condition in array.conditions_for_distinct_elements():
                if self.sizes.example(condition) < 0:
                    raise compile_error(
                        f"{array.slot.name} is written, but its elements overlap each other. Pass a copy."
                    )
                if not sym.at_most(0, condition):
                    array.slot.require(Op.NOT_NEGATIVE, numbers=[condition])
            _require_layout(array.slot, array.geometry, ALIGNED | WRITEABLE)
        for array in overlaps.guard_overlaps(self.arrays, written):
            _require_layout(array.slot, Geometry.of(array.slot.value, array.geometry.unit), ALIGNED)

    def publish_writes(self, written: Collection[Buffer]) -> None:
        """Adds the steps that follow the computation, where it didn't write the caller's own NumPy array."""
        for slot in (array.slot for array in self._written(written)):
            ledger = slot.ledger
            if slot in self._copies:
                ledger.call(copy_back, ledger.tuple_of([slot, self._copies[slot]]))
            if slot in self.foreign:
                ledger.call(foreign.note_write, self.foreign[slot])


def require_bits(slot: Slot) -> Any:
    """Guards a float or a NumPy scalar by value. Equality would confuse the zeros, and never match NaN."""
    slot.require(Op.HAS_BITS, slot.value, [np.asarray(slot.value).nbytes])
    return slot.value


def _is_writeable(array: Array) -> bool:
    """`flags.writeable` would warn for what np.broadcast_arrays gives."""
    return bool(array.flags.num & WRITEABLE)


def _require_layout(slot: Slot, geometry: Geometry, flags: int) -> None:
    array: Array = slot.value
    slot.require(Op.HAS_LAYOUT, array.dtype, (flags, array.flags.num & flags, *geometry.numbers))


def _checked_dtype(slot: Slot, dtype: DType) -> DType:
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if (own := dtypes.supported(native)) is None:
        raise compile_error(
            f"{slot.name} has the dtype {dtype}, which isn't supported. "
            "Convert it to bool, an integer type, float16, bfloat16, float32 or float64."
        )
    return own


def plain_copy(array: Array) -> Array:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def copy_back(pair: tuple[Array, Array]) -> None:
    np.copyto(*pair)

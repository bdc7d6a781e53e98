"""What a function has captured: the globals, closures and defaults that its plan fetches for each call."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright import foreign
from tilewright.cpu.launcher import Launcher, fetching
from tilewright.devices import DeviceView
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import U8, Array
from tilewright.program import misfit
from tilewright.saving.errors import SaveError
from tilewright.steps import Op, Step

SOURCELESS = (Op.HAS_SIGNATURE, Op.ARGUMENT, Op.HELD, Op.NOT_NEGATIVE)
_RELATIONS = (Op.IS_SLOT, Op.IS_NONE_OF, Op.IS_OFFSET, Op.IS_APART, Op.ARE_APART)


def numbered(steps: Iterable[Step]) -> Iterator[tuple[int | None, Step]]:
    """Each step, with the slot that it fills."""
    slots = itertools.count()
    return ((next(slots) if step.op.fills else None, step) for step in steps)


def current(guards: Sequence[Step]) -> dict[int, Any]:
    """What each slot that no argument leads to holds now. That must still be what was compiled for."""
    captured: dict[int, None] = {}
    known: set[object] = set()
    steps = []
    for slot, step in numbered(guards):
        is_captured = step.op is Op.HELD or (step.op not in SOURCELESS and step.source in captured)
        if slot is not None:
            captured.update([(slot, None)] * is_captured)
            steps.append(step if is_captured else Step(Op.HELD))
        elif is_captured and step.op not in _RELATIONS and all(sym.free(n) <= known for n in step.numbers):
            known.update([step.held] * isinstance(step.held, sym.Var))
            steps.append(step)
    found = Launcher([fetching(steps, *captured)], lambda: None).call()
    if found is None:
        raise SaveError(
            f"what it captured has changed since it was compiled: {misfit(steps)}. Compile it again"
        )
    return dict(zip(captured, found, strict=True))


def distinct_part(strides: Sequence[int]) -> tuple[Any, ...]:
    """The index that leaves out what a broadcast repeats."""
    return *(slice(None if stride else 1) for stride in strides), ...


def contents(array: Array) -> Array:
    """The distinct part of an array, on the host."""
    part = distinct_part(array.strides)
    if not isinstance(array, DeviceView):
        return np.asarray(array[part])
    return foreign.to_numpy(array.tensor.detach()[part].cpu())


def laid_out(data: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """A new array with these strides, in bytes, whose `distinct_part` is `data`."""
    reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
    start = -sum(reach for reach in reaches if reach < 0)
    room = np.zeros(sum(map(abs, reaches)) + data.itemsize + 64, U8)
    array: Array = np.ndarray(shape, data.dtype, room, -room.ctypes.data % 64 + start, strides)
    array[distinct_part(strides)] = data
    return array

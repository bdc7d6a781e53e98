"""Sequences, which are lists of a length that is known while compiling, and optionals, which may be None."""

from typing import Any

import numpy as np

from tilewright.ir.dtypes import BOOL, I64
from tilewright.onnx.operators.shapes import pieces
from tilewright.onnx.table import define, operator
from tilewright.onnx.values import Listed, boxed, integers, known


def _place(position: Any, default: int, length: int, past_the_end: bool = False) -> int:
    (place,) = np.ravel(default if position is None else known(position, "a position in a sequence")).tolist()
    if not -length <= place < length + past_the_end:
        raise IndexError(f"the position {place} is outside a sequence of {length} tensors")
    return int(place + length if place < 0 else place)


define(
    SequenceEmpty=lambda dtype=0: [],
    SequenceConstruct=lambda *tensors: list(tensors),
    SequenceLength=lambda sequence: Listed(boxed(len(sequence)), I64),
    SequenceAt=lambda sequence, position: sequence[_place(position, 0, len(sequence))],
    ConcatFromSequence=lambda sequence, axis, new_axis: (np.stack if new_axis else np.concatenate)(
        sequence, axis
    ),
    Optional=lambda value=None, type=None: (value,),
    OptionalHasElement=lambda value=None: Listed(boxed(value is not None), BOOL),
)


@operator("OptionalGetElement")
def element_of(value: Any) -> Any:
    if value is None:
        raise ValueError("the optional holds nothing")
    return value


@operator("SequenceInsert")
def insert(sequence: list[Any], tensor: Any, position: Any = None) -> list[Any]:
    place = _place(position, len(sequence), len(sequence), past_the_end=True)
    return [*sequence[:place], tensor, *sequence[place:]]


@operator("SequenceErase")
def erase(sequence: list[Any], position: Any = None) -> list[Any]:
    place = _place(position, -1, len(sequence))
    return [*sequence[:place], *sequence[place + 1 :]]


@operator("SplitToSequence")
def split_to_sequence(x: Any, split: Any = None, *, axis: int, keepdims: int) -> list[Any]:
    if split is not None and split.ndim:
        return pieces(x, integers(split), axis)
    step, length = 1 if split is None else known(split, "the length of a piece"), int(x.shape[axis])
    parts = pieces(x, [min(step, length - start) for start in range(0, length, step)], axis)
    return parts if keepdims or split is not None else [part.squeeze(axis) for part in parts]

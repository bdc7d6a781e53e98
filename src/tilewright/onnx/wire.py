"""Parses a model's file without its weights, which protobuf would hold twice before we had them once."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

_VARINT, _COUNTED = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}


class Stretch(NamedTuple):
    """Some bytes of a file."""

    start: int
    end: int


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise DecodeError("it ends within a number")


def _payloads(file: BinaryIO, stretch: Stretch, message: Message, wanted: int) -> Iterator[Stretch]:
    """Where each `wanted` field of a message lies. The others are parsed into `message`."""
    start = stretch.start
    while file.seek(start) < stretch.end:
        number, kind = divmod(_varint(file), 8)
        if kind not in (_VARINT, _COUNTED, *_FIXED_LENGTHS):
            raise DecodeError("it isn't in protobuf's format")
        length = _FIXED_LENGTHS.get(kind) or _varint(file) * (kind == _COUNTED)
        payload = Stretch(file.tell(), file.tell() + length)
        if payload.end > stretch.end:
            raise DecodeError(f"its contents lack {payload.end - stretch.end:,} bytes")
        if (number, kind) == (wanted, _COUNTED):
            yield payload
        else:
            file.seek(start)
            message.MergeFromString(file.read(payload.end - start))
        start = payload.end


def parse(file: BinaryIO) -> tuple[ModelProto, dict[str, Stretch]]:
    """The model, and the place of each initializer's `raw_data`, which is left in the file."""
    model, places = ModelProto(), {}
    for graph in _payloads(file, Stretch(0, file.seek(0, os.SEEK_END)), model, ModelProto.GRAPH_FIELD_NUMBER):
        for initializer in _payloads(file, graph, model.graph, GraphProto.INITIALIZER_FIELD_NUMBER):
            tensor = model.graph.initializer.add()
            if raw := list(_payloads(file, initializer, tensor, TensorProto.RAW_DATA_FIELD_NUMBER)):
                places[tensor.name] = raw[-1]
    return model, places

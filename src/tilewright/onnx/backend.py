"""The functions of the `onnx.backend` interface."""

import importlib.util
from typing import Any

from onnx import ModelProto, NodeProto, TypeProto, ValueInfoProto, defs, helper

from tilewright.errors import Tile
from tilewright.machine import Machine
from tilewright.onnx.errors import UnsupportedModel
from tilewright.onnx.loading import Source, load
from tilewright.onnx.prepared import Prepared
from tilewright.options import Options

_TARGETS = {"CPU": "cpu", "CUDA": "cuda", "CUDA:0": "cuda"}


def supports_device(device: str) -> bool:
    """Whether models can run here on "CPU" or "CUDA"."""
    if _TARGETS.get(device) != "cuda":
        return device in _TARGETS
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        return False
    return bool(importlib.import_module("torch").cuda.is_available())


def prepare(
    model: Source,
    device: str | None = None,
    *,
    target: str | Machine | None = None,
    dynamic: bool | None = None,
    tile: Tile = None,
    buffers: int | None = None,
    precision: str | None = None,
) -> Prepared:
    """Loads and checks a `ModelProto` or a file. `target` and the options after it are those of `tw.jit`.

    Raises:
        UnsupportedModel: with all the operators and types that Tilewright lacks.
        ModelError: if the model is damaged or invalid.
    """
    if device is not None and device not in _TARGETS:
        raise ValueError(f'the device must be "CPU" or "CUDA", not {device!r}. Name others by target=')
    options = Options(target or _TARGETS.get(device or ""), dynamic, tile, buffers, precision)
    return Prepared(load(model), options)


def is_compatible(model: Source, device: str = "CPU", **_: Any) -> bool:
    """Whether the device can be used, and Tilewright has all of the model's operators and types."""
    try:
        load(model)
    except UnsupportedModel:
        return False
    return supports_device(device)


def run_model(model: Source, inputs: Any, device: str | None = None, **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Any,
    device: str | None = None,
    outputs_info: Any = None,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node on a list or a dict of the inputs that it names. It needs no `outputs_info`."""
    names = list(filter(None, node.input))
    if isinstance(inputs, list | tuple) and len(inputs) == len(names):
        inputs = dict(zip(names, inputs, strict=True))
    lists = {name for name, x in inputs.items() if isinstance(x, list)} if isinstance(inputs, dict) else set()
    sequence = helper.make_sequence_type_proto(TypeProto())
    declared = [
        ValueInfoProto(name=name, type=sequence if name in lists else None) for name in dict.fromkeys(names)
    ]
    graph = helper.make_graph(
        [node], "node", declared, [ValueInfoProto(name=name) for name in node.output if name]
    )
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    return run_model(ModelProto(graph=graph, opset_import=[opset]), inputs, device, **options)

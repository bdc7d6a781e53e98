"""From a file or a message to a checked model, with its weights apart and in memory once."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto, checker, inliner

from tilewright.ir.dtypes import Array
from tilewright.onnx import tensors, wire
from tilewright.onnx.checking import check, stored_tensors
from tilewright.onnx.errors import ModelError

Source: TypeAlias = ModelProto | str | os.PathLike[str]


class Model(NamedTuple):
    """The graph's own initializers are in `weights`, and its functions are inlined."""

    graph: GraphProto
    opsets: dict[str, int]
    weights: dict[str, Array]


def load(source: Source) -> Model:
    if isinstance(source, ModelProto):
        originals = {tensor.name: tensor for tensor in source.graph.initializer}
        return _assembled(_outline(source), None, lambda tensor: tensors.decoded(originals[tensor.name]))
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a model is an onnx.ModelProto or a path, not {type(source).__name__}")
    with open(source, "rb") as file:
        try:
            outline, places = wire.parse(file)
        except DecodeError as error:
            raise ModelError(f"{source} isn't an ONNX model, or is damaged or cut: {error}") from None

    def contents(tensor: TensorProto) -> Array | tensors.Stored:
        place = places.get(tensor.name)
        return tensors.stored(tensor, Path(source), *place) if place else tensors.decoded(tensor)

    return _assembled(outline, Path(source), contents)


def _outline(model: ModelProto) -> ModelProto:
    """A copy whose initializers have no contents."""
    graph = model.graph
    parts = {name: getattr(graph, name) for name in ("name", "node", "input", "output", "sparse_initializer")}
    fields = ("name", "data_type", "dims", "data_location", "external_data")
    initializers = [TensorProto(**{name: getattr(x, name) for name in fields}) for x in graph.initializer]
    return ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=GraphProto(**parts, initializer=initializers),
    )


def _assembled(
    outline: ModelProto, path: Path | None, contents: Callable[[TensorProto], Array | tensors.Stored]
) -> Model:
    """No weight is read until the model is known to be supported."""
    if not (outline.graph.output and outline.opset_import):
        raise ModelError(f"{path or 'this'} isn't a whole ONNX model: it lacks a graph's outputs or an opset")
    for opset in (
        *outline.opset_import,
        *(x for function in outline.functions for x in function.opset_import),
    ):
        if opset.domain == "ai.onnx":
            opset.domain = ""
    opsets = {x.domain: x.version for owner in (*outline.functions, outline) for x in owner.opset_import}
    if not all(isinstance(domain, str) and 0 <= version < 2**31 for domain, version in opsets.items()):
        raise ModelError(f"the model is damaged: its opsets are {opsets}")
    try:
        graph = (inliner.inline_local_functions(outline, True) if outline.functions else outline).graph
    except (checker.ValidationError, RuntimeError) as error:
        raise ModelError(f"the model's functions can't be inlined: {error}") from None
    check(graph, opsets)
    weights = tensors.paged_out(
        (x.name, tensors.external(x, path) if _is_external(x) else contents(x)) for x in graph.initializer
    )
    graph.ClearField("initializer")
    for tensor in filter(_is_external, stored_tensors(graph)):
        tensor.raw_data = tensors.external(tensor, path).read().tobytes()
        tensor.data_location = TensorProto.DEFAULT
    return Model(graph, opsets, weights)


def _is_external(tensor: TensorProto) -> bool:
    return bool(tensor.data_location == TensorProto.EXTERNAL)

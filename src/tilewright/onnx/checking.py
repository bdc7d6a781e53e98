"""Finds everything in a graph that we lack, and what makes it invalid, before any of it runs."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

from onnx import IR_VERSION, AttributeProto, GraphProto, NodeProto, TensorProto, TypeProto, checker, defs

from tilewright.onnx import functions, operators
from tilewright.onnx.errors import ModelError, UnsupportedModel
from tilewright.onnx.table import REFUSALS, described, entry_for, schema_of
from tilewright.onnx.tensors import DTYPES, type_name

# These attributes name an element type.
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def _require_text(graph: GraphProto) -> None:
    """Protobuf gives a name that isn't UTF-8 as bytes."""
    for part in _graphs(graph):
        values = (*part.input, *part.output)
        names = [x.name for x in (part, *values, *part.initializer)]
        names += (size.dim_param for value in values for size in value.type.tensor_type.shape.dim)
        for node in part.node:
            names += node.name, node.op_type, node.domain, *node.input, *node.output
            names += (x.name for x in node.attribute)
        if damaged := [name for name in names if isinstance(name, bytes)]:
            raise ModelError(f"the model is damaged: the name {damaged[0]!r} isn't text")


def check(graph: GraphProto, opsets: Mapping[str, int]) -> None:
    _require_text(graph)
    if missing := sorted(set(_missing(graph, opsets))):
        raise UnsupportedModel(f"the model uses what Tilewright doesn't support: {', '.join(missing)}")
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = IR_VERSION, dict(opsets)
    _check_graph(graph, ChainMap(), context)


def _subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for inner in _subgraphs(node):
            yield from _graphs(inner)


def stored_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    for part in _graphs(graph):
        yield from part.initializer
        yield from (x.t for node in part.node for x in node.attribute if x.type == AttributeProto.TENSOR)


def _missing(graph: GraphProto, opsets: Mapping[str, int]) -> Iterator[str]:
    if (version := opsets.get("", 0)) > defs.onnx_opset_version():
        yield f"opset {version}, which is newer than the installed onnx package"
    codes = [tensor.data_type for tensor in stored_tensors(graph)]
    for part in _graphs(graph):
        if part.sparse_initializer:
            yield "sparse initializers"
        for node in part.node:
            yield from _missing_in_node(node, opsets)
            codes += (x.i for x in node.attribute if x.name in _TYPE_ATTRIBUTES and x.i)
    for value in (*graph.input, *graph.output):
        yield from _missing_in_type(value.type)
    yield from (type_name(code) for code in codes if code not in DTYPES)


def _missing_in_node(node: NodeProto, opsets: Mapping[str, int]) -> Iterator[str]:
    name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
    if (schema := schema_of(node, opsets)) is None:
        yield name if name.isprintable() else repr(name)
    elif entry := entry_for(schema):
        for attribute in (x for x in node.attribute if x.name in schema.attributes):
            if not entry.takes(attribute.name):
                yield f"{name} with the attribute {attribute.name}"
            choices = operators.CHOICES.get(f"{name} {attribute.name}", operators.CHOICES.get(attribute.name))
            texts = (text.decode(errors="replace") for text in attribute.strings or [attribute.s])
            yield from (
                f"{name} with {attribute.name}={x!r}" for x in texts if choices and x not in choices.split()
            )
        outputs = len(list(filter(None, node.output)))
        if name in REFUSALS and (form := REFUSALS[name](outputs, _numbers(node))):
            yield f"{name} with {form}"
    elif not functions.has_body(schema) or name in operators.REFUSED:
        yield name


def _numbers(node: NodeProto) -> dict[str, int]:
    """Each attribute's integer, or the largest of its list."""
    return {x.name: max(x.ints, default=x.i) for x in node.attribute}


def _missing_in_type(type: TypeProto) -> Iterator[str]:
    match type.WhichOneof("value"):
        case "tensor_type" | None:
            if (code := type.tensor_type.elem_type) and code not in DTYPES:
                yield type_name(code)
        case "sequence_type" | "optional_type" as kind:
            yield from _missing_in_type(getattr(type, kind).elem_type)
        case kind:
            yield f"values of {kind}"


def _check_graph(graph: GraphProto, outer: ChainMap[str, None], context: checker.C.CheckerContext) -> None:
    """Unlike `onnx.checker.check_model`, this lets shapes go undeclared, as many working models do."""
    names = outer.new_child(dict.fromkeys(x.name for part in (graph.input, graph.initializer) for x in part))
    for node in graph.node:
        if undefined := [name for name in node.input if name and name not in names]:
            raise ModelError(f"{described(node)} reads {undefined[0]!r}, which nothing before it defines")
        for inner in _subgraphs(node):
            _check_graph(inner, names, context)
        try:
            checker.check_node(_bare(node), context)
        except checker.ValidationError as error:
            raise ModelError(f"{described(node)} is invalid: {str(error).splitlines()[0]}") from None
        names.update(dict.fromkeys(node.output))
    if undefined := [value.name for value in graph.output if value.name not in names]:
        raise ModelError(f"nothing defines the output {undefined[0]!r}")


def _bare(node: NodeProto) -> NodeProto:
    """The node with empty graphs and tensors, which the checker would look into."""
    empty: dict[int, dict[str, Any]] = {
        AttributeProto.GRAPH: {"g": GraphProto(name="body")},
        AttributeProto.TENSOR: {"t": TensorProto(data_type=TensorProto.BOOL, dims=[0])},
    }
    attributes = [
        AttributeProto(name=x.name, type=x.type, **empty[x.type]) if x.type in empty else x
        for x in node.attribute
    ]
    domain = "" if node.domain == "ai.onnx" else node.domain
    return NodeProto(
        op_type=node.op_type, domain=domain, input=node.input, output=node.output, attribute=attributes
    )

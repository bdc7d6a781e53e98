"""Runs a graph's nodes on traced tensors."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import GeneratorType
from typing import Any, TypeAlias

from onnx import AttributeProto, GraphProto, NodeProto, defs, helper

from tilewright.errors import NodeLocation
from tilewright.frontend.diagnostics import on_behalf_of, perform
from tilewright.frontend.traced import NeedsValue
from tilewright.frontend.tracer import Tracer
from tilewright.onnx import functions, idioms, tensors
from tilewright.onnx.folding import folded
from tilewright.onnx.table import described, entry_for, schema_of
from tilewright.onnx.values import NeedsInputs, constant

# A value is a traced tensor, a list of them, or None for an optional that holds nothing.
Values: TypeAlias = ChainMap[str, Any]


@dataclass(frozen=True)
class Graph:
    """A graph as a function of its inputs, which also sees the `outer` values."""

    proto: GraphProto
    opsets: Mapping[str, int]
    outer: Values

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        values = self.outer.new_child({x.name: constant(tensors.decoded(x)) for x in self.proto.initializer})
        values.update(zip((x.name for x in self.proto.input), inputs, strict=False))
        if len(inputs) > len(self.proto.input) or any(x.name not in values for x in self.proto.input):
            raise ValueError(f"its body takes {len(self.proto.input)} inputs, but gets {len(inputs)}")
        _run(self.proto.node, self.opsets, values)
        return tuple(values[x.name] for x in self.proto.output)


def _run(nodes: Iterable[NodeProto], opsets: Mapping[str, int], values: Values, within: str = "") -> None:
    for position, node in enumerate(idioms.joined(nodes)):
        with on_behalf_of(NodeLocation(within or described(node), position)):
            try:
                results = perform(_apply, node, opsets, values)
            except NeedsValue as error:
                raise NeedsInputs.behind(error) from None
        values.update((name, result) for name, result in zip(node.output, results, strict=True) if name)


def _apply(node: NodeProto, opsets: Mapping[str, int], values: Values) -> list[Any]:
    schema, inputs = schema_of(node, opsets), [values.get(name) for name in node.input]
    if schema is None:
        raise NotImplementedError(f"its definition needs {node.op_type} from another opset")
    _check_types(schema, inputs)
    result: Any = NotImplemented
    if entry := entry_for(schema):
        given = functions.attributes_of(node, schema)
        keywords = entry.keywords(
            {name: _value(x, opsets, values) for name, x in given.items()}, len(node.output)
        )
        result = folded(node.op_type, entry.function, inputs, keywords)
        result = entry.function(*inputs, **keywords) if result is None else result
    if result is NotImplemented:
        result = _through_its_body(node, schema, inputs, opsets)
    # What a generator would go on to compute is never traced.
    several = result if isinstance(result, tuple | GeneratorType) else [result]
    results = [value for _, value in zip(node.output, several, strict=False)]
    if unknown := list(filter(None, node.output[len(results) :])):
        raise NotImplementedError(f"its output {unknown[0]!r} isn't supported")
    return results + [None] * (len(node.output) - len(results))


def _through_its_body(
    node: NodeProto, schema: defs.OpSchema, inputs: Sequence[Any], opsets: Mapping[str, int]
) -> tuple[Any, ...]:
    if not functions.has_body(schema):
        raise NotImplementedError(f"its definition needs {node.op_type}, which isn't supported")
    body = functions.body_of(node, schema, inputs)
    values = ChainMap(dict(zip(body.input, inputs, strict=False)))
    _run(body.node, {**opsets, **{x.domain: x.version for x in body.opset_import}}, values, described(node))
    return tuple(values.get(name) for name in body.output)


def _check_types(schema: defs.OpSchema, inputs: Sequence[Any]) -> None:
    """NumPy would promote inputs that ONNX requires to be of one type."""
    formals, seen = list(schema.inputs), dict[str, Any]()
    formals += [x for x in formals[-1:] if x.option == x.option.Variadic] * len(inputs)
    for formal, x in zip(formals, inputs, strict=False):
        if isinstance(x, list) and not any("seq(" in kind for kind in formal.types):
            raise TypeError(f"its input {formal.name} must be a tensor, but is a sequence")
        is_bound = isinstance(x, Tracer) and formal.is_homogeneous
        if is_bound and seen.setdefault(formal.type_str, x.dtype) != x.dtype:
            raise TypeError(f"its inputs must have one dtype, but are {seen[formal.type_str]} and {x.dtype}")


def _value(attribute: AttributeProto, opsets: Mapping[str, int], values: Values) -> Any:
    match attribute.type:
        case AttributeProto.GRAPH:
            return Graph(attribute.g, opsets, values)
        case AttributeProto.TENSOR:
            return tensors.decoded(attribute.t)
        case AttributeProto.STRING:
            return attribute.s.decode()
        case AttributeProto.STRINGS:
            return [text.decode() for text in attribute.strings]
    return helper.get_attribute_value(attribute)

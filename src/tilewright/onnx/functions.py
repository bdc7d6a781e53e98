"""The bodies by which ONNX defines its composite operators over simpler ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper


def has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def attributes_of(node: NodeProto, schema: defs.OpSchema) -> dict[str, AttributeProto]:
    """Its own, and the defaults of the others."""
    defaults = {name: x.default_value for name, x in schema.attributes.items() if x.default_value.name}
    return defaults | {attribute.name: attribute for attribute in node.attribute}


def body_of(node: NodeProto, schema: Any, inputs: Sequence[Any]) -> FunctionProto:
    """The body for these inputs, with the node's attributes written into it."""
    if schema.has_context_dependent_function:
        types = [_type_of(value).SerializeToString() for value in inputs]
        version = max(schema.context_dependent_function_opset_versions)
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        data = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    body: FunctionProto = FunctionProto.FromString(data)
    if not body.node:
        raise NotImplementedError("ONNX gives it no definition for these inputs and attributes")
    _bind(body.node, attributes_of(node, schema))
    return body


def _type_of(value: Any) -> TypeProto:
    if value is None:
        return TypeProto()
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(next(iter(value), None)))
    shape = [size if type(size) is int else None for size in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def _bind(nodes: Sequence[NodeProto], attributes: Mapping[str, AttributeProto]) -> None:
    for node in nodes:
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in attributes:
                attribute.CopyFrom(attributes[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
            else:
                _bind(attribute.g.node, attributes)

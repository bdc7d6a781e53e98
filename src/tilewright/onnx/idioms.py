"""Chains of nodes that one operator computes with less rounding."""

from collections.abc import Iterable, Iterator

from onnx import NodeProto


def joined(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Taken literally, Log(ReduceSum(Exp(x))) loses all the terms that are small beside the largest."""
    sources: dict[tuple[str, str], NodeProto] = {}
    for node in nodes:
        sources.update({(node.op_type, name): node for name in node.output[:1]})
        total = sources.get(("ReduceSum", node.input[0])) if node.op_type == "Log" else None
        if total and (terms := sources.get(("Exp", total.input[0]))):
            inputs = [terms.input[0], *total.input[1:]]
            yield NodeProto(
                op_type="ReduceLogSumExp",
                name=node.name,
                input=inputs,
                output=node.output,
                attribute=total.attribute,
            )
        else:
            yield node

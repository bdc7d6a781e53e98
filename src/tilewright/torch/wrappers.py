"""Tells when AOTAutograd's wrappers around a graph would only cost time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import PlainAOTInput, PlainAOTOutput
from torch._guards import TracingContext
from torch.fx import Graph

_PLAIN = (torch.Tensor, torch.nn.Parameter, torch.SymInt, int)


def are_plain(inputs: Sequence[Any]) -> bool:
    """Whether Dynamo's inputs need no unwrapping, and no mode to be switched off. It guards both."""
    is_recorded = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in inputs)
    return all(type(x) in _PLAIN for x in inputs) and not (is_recorded or torch._C._is_any_autocast_enabled())


def is_whole(graph: Graph, input_count: int) -> bool:
    """Whether the graph that is being compiled takes and gives just what Dynamo's does, and does no more."""
    facts = TracingContext.get().fw_metadata
    inputs = [node.meta.get("desc") for node in graph.find_nodes(op="placeholder")]
    outputs = graph.output_node().meta.get("desc")
    return (
        facts is not None
        and inputs == list(map(PlainAOTInput, range(input_count)))
        and outputs == list(map(PlainAOTOutput, range(facts.num_outputs)))
        and not any(x.mutates_data or x.mutates_metadata for x in facts.input_info)
        and not (facts.num_outputs_aliased or facts.dynamic_outputs)
        and facts.grad_enabled_mutation is None
    )

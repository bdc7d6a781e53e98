"""From Dynamo's graph to a callable, through AOTAutograd."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import GraphModule

from tilewright.options import Options
from tilewright.torch.decompositions import decompositions
from tilewright.torch.examples import is_static, value_of
from tilewright.torch.partition import Partition
from tilewright.torch.parts import Part

# Which sizes are symbolic is for `torch.compile` to say.
OPTIONS = ("freeze", *(field.name for field in dataclasses.fields(Options) if field.name != "dynamic"))

_named: set[str] = set()


class FallbackWarning(UserWarning):
    """An operator runs in PyTorch, between compiled parts."""


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph for `torch.compile`. The options are "freeze" and those of `tw.jit`."""
    if mode is not None:
        raise ValueError(f"the tilewright back end has no mode {mode!r}. It takes options={{...}}")
    freeze, settings = _read(options or {})
    forward = functools.partial(compile_aten, settings=settings, weights=_weights(module, inputs))
    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=functools.partial(forward, freeze=freeze),
        fw_compiler=forward,
        bw_compiler=functools.partial(compile_aten, settings=settings),
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )(module, inputs)
    return compiled


def _read(options: Mapping[str, Any]) -> tuple[bool, Options]:
    if unknown := [name for name in options if name not in OPTIONS]:
        raise ValueError(f"the tilewright back end has no option {unknown[0]!r}. It has {', '.join(OPTIONS)}")
    rest = dict(options)
    if not isinstance(freeze := rest.pop("freeze", False), bool):
        raise ValueError(f"freeze must be True or False, not {freeze!r}")
    return freeze, Options(**rest)


def _weights(module: GraphModule, inputs: Sequence[Any]) -> set[PlainAOTInput]:
    """The parameters and buffers among the inputs. Dynamo names an input by the path that leads to it."""
    names = (node.name for node in module.graph.find_nodes(op="placeholder"))
    return {
        PlainAOTInput(place)
        for place, (name, value) in enumerate(zip(names, inputs, strict=True))
        if isinstance(value, torch.nn.Parameter) or (type(value) is torch.Tensor and "_buffers_" in name)
    }


def compile_aten(
    module: GraphModule,
    inputs: Sequence[Any],
    settings: Options,
    weights: Collection[PlainAOTInput] = (),
    freeze: bool = False,
) -> Any:
    """A callable for a functional graph, which takes its inputs in one list."""
    steady = {
        node
        for node in module.graph.find_nodes(op="placeholder")
        if node.meta.get("desc") in weights and value_of(node).is_cpu and is_static(value_of(node))
    }
    partition = Partition(module.graph)
    if new := sorted({str(node.target) for node in partition.left_to_torch} - _named):
        _named.update(new)
        message = f"Tilewright leaves these operators to PyTorch, between compiled parts: {', '.join(new)}"
        warnings.warn(message, FallbackWarning, stacklevel=1)
    steady -= partition.written
    graph = partition.joined(functools.partial(Part, options=settings, freeze=freeze), steady)
    return make_boxed_func(GraphModule(module, graph).forward)

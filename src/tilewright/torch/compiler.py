"""From Dynamo's graph to a callable, through AOTAutograd."""

import dataclasses
import functools
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import GraphModule

from tilewright.options import Options
from tilewright.torch import wrappers
from tilewright.torch.decompositions import decompositions
from tilewright.torch.examples import is_static, value_of
from tilewright.torch.partition import Partition
from tilewright.torch.parts import compiled_part
from tilewright.torch.tracing import NAME

# Which sizes are symbolic is for `torch.compile` to say.
OPTIONS = ("freeze", *(field.name for field in dataclasses.fields(Options) if field.name != "dynamic"))

# Dynamo names an input by the path that leads to it, as in l_self_modules_mlp_parameters_weight_.
_ROOT, _STEP = (
    re.compile(r"^.*?(?=_(modules|parameters|buffers)_)|^[lg]_"),
    re.compile("_(modules|parameters|buffers)(?=_)"),
)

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
    backward = functools.partial(compile_aten, settings=settings, names=_names(module))
    forward = functools.partial(backward, weights=_weights(module, inputs))
    is_plain, count, bare = wrappers.are_plain(inputs), len(inputs), list[Callable[..., Any]]()

    def inference(functional: GraphModule) -> Callable[..., Any]:
        is_whole = is_plain and wrappers.is_whole(functional.graph, count)
        run = forward(functional, freeze=freeze)
        bare.extend([run] * is_whole)
        return run

    wrapped: Callable[..., Any] = aot_autograd(
        inference_compiler=_boxing(inference),
        fw_compiler=_boxing(forward),
        bw_compiler=_boxing(backward),
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )(module, inputs)
    return bare[0] if bare else wrapped


def _boxing(compiler: Callable[[GraphModule], Any]) -> Callable[..., Any]:
    """AOTAutograd wants callables that take their inputs in one list."""
    return lambda module, examples: make_boxed_func(compiler(module))


def _read(options: Mapping[str, Any]) -> tuple[bool, Options]:
    if unknown := [name for name in options if name not in OPTIONS]:
        raise ValueError(f"the tilewright back end has no option {unknown[0]!r}. It has {', '.join(OPTIONS)}")
    rest = dict(options)
    if not isinstance(freeze := rest.pop("freeze", False), bool):
        raise ValueError(f"freeze must be True or False, not {freeze!r}")
    return freeze, Options(**rest)


def _names(module: GraphModule) -> dict[PlainAOTInput, str]:
    """The inputs as the user knows them, such as mlp_weight."""
    return {
        PlainAOTInput(place): _STEP.sub("", _ROOT.sub("", node.name, 1)).strip("_")
        for place, node in enumerate(module.graph.find_nodes(op="placeholder"))
    }


def _weights(module: GraphModule, inputs: Sequence[Any]) -> set[PlainAOTInput]:
    """The parameters and buffers among the inputs."""
    names = (node.name for node in module.graph.find_nodes(op="placeholder"))
    return {
        PlainAOTInput(place)
        for place, (name, value) in enumerate(zip(names, inputs, strict=True))
        if isinstance(value, torch.nn.Parameter) or (type(value) is torch.Tensor and "_buffers_" in name)
    }


def compile_aten(
    module: GraphModule,
    settings: Options,
    weights: Collection[PlainAOTInput] = (),
    freeze: bool = False,
    names: Mapping[PlainAOTInput, str] | None = None,
) -> Callable[..., Any]:
    """A callable for a functional graph."""
    for node in module.graph.find_nodes(op="placeholder"):
        node.meta[NAME] = (names or {}).get(node.meta.get("desc"))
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
    graph = partition.joined(functools.partial(compiled_part, options=settings, freeze=freeze), steady)
    run: Callable[..., Any] = GraphModule(module, graph).forward
    return run

"""One compiled part of a graph."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from tilewright import foreign
from tilewright.cpu.launcher.shortcuts import shortcut
from tilewright.frontend.capture.sizes import dimension_name, stride_name
from tilewright.ir.dtypes import Array
from tilewright.jitted import Jitted
from tilewright.options import Options
from tilewright.torch import tracing
from tilewright.torch.examples import formula_of, value_of
from tilewright.torch.partition import Piece
from tilewright.torch.watching import WATCHERS, Call
from tilewright.torch.weights import Frozen, Live


def compiled_part(piece: Piece, options: Options, freeze: bool) -> Callable[..., Any]:
    """Call it with a piece's weights and inputs, to get its outputs."""
    jitted = functools.partial(_jitted, piece, options)
    binder = Frozen(jitted) if freeze else Live(jitted({}))
    is_on_host = piece.device.type == "cpu"
    to_array, to_tensor = shortcut(foreign.to_numpy), shortcut(foreign.to_torch)
    are_tensors = [isinstance(value_of(node), torch.Tensor) for node in piece.inputs]
    to_argument = to_array if all(are_tensors) else lambda x: to_array(x) if torch.is_tensor(x) else x

    def part(weights: Sequence[torch.Tensor], inputs: Sequence[Any]) -> Any:
        function, views = binder.bind(weights)
        if is_on_host:
            inputs = [*map(_for_keeping if WATCHERS else to_argument, inputs)]
        elif not any(are_tensors):  # Only arguments tell the device.
            inputs = [*inputs, torch.empty(1, device=piece.device)]
        results = function(*inputs, *views)
        if WATCHERS:
            call = Call(function.compile(*inputs, *views), (*inputs, *binder.kept(weights)))
            for calls in list(WATCHERS.values()):
                calls.append(call)
        return [*map(to_tensor, results)] if is_on_host else results

    return part


def _for_keeping(x: Any) -> Any:
    """Unlike a shortcut's view, this one stops `resize_` from moving the memory."""
    return foreign.to_numpy(x) if torch.is_tensor(x) else x


def _jitted(piece: Piece, options: Options, constants: Mapping[int, Array]) -> Jitted:
    """A function of the inputs, and then of the weights whose places aren't among the `constants`."""
    known = {piece.weights[place]: data for place, data in constants.items()}
    parameters = [*piece.inputs, *(node for node in piece.weights if node not in known)]
    follow, names = functools.partial(tracing.follow, piece, known, parameters), _names(parameters)
    function = Jitted(_model(follow, names), options)
    function.expect_changes(_changing(piece.inputs, names))
    return function


def _names(nodes: Sequence[Node]) -> list[str]:
    names: dict[str, None] = {}
    for name in map(tracing.name_of, nodes):
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _model(follow: Callable[[Sequence[Any]], Any], names: Sequence[str]) -> Callable[..., Any]:
    """A trace takes a library's own function as it is, without guarding what that holds."""

    def model(*args: Any) -> Any:
        return follow(args)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    model.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return model


def _changing(inputs: Sequence[Node], names: Sequence[str]) -> dict[str, Hashable]:
    """The sizes that PyTorch holds symbolic, with the formula of each."""
    numbers = {}
    for name, value in zip(names, map(value_of, inputs), strict=False):
        numbers[name] = value
        for axis in range(value.ndim) if isinstance(value, torch.Tensor) else ():
            numbers[dimension_name(name, axis, value.ndim)] = value.shape[axis]
            numbers[stride_name(name, axis)] = value.stride(axis)
    return {name: formula for name, number in numbers.items() if (formula := formula_of(number)) is not None}

"""One compiled part of a graph."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from tilewright.frontend.capture import foreign
from tilewright.frontend.capture.sizes import dimension_name, stride_name
from tilewright.ir.dtypes import Array
from tilewright.jitted import Jitted
from tilewright.options import Options
from tilewright.torch import tracing
from tilewright.torch.examples import formula_of, value_of
from tilewright.torch.partition import Piece
from tilewright.torch.watching import WATCHERS, Call
from tilewright.torch.weights import Frozen, Live

_TO_TENSOR: Any = foreign.converter_like(torch.empty(0))


class Part:
    """Call it with a piece's weights and inputs, to get its outputs."""

    def __init__(self, piece: Piece, options: Options, freeze: bool) -> None:
        self._piece, self._options = piece, options
        self._weights = Frozen(self._jitted) if freeze else Live(self._jitted({}))
        self._is_on_host = piece.device.type == "cpu"

    def __call__(self, weights: Sequence[torch.Tensor], inputs: Sequence[Any]) -> Any:
        function, views = self._weights.bind(weights)
        if self._is_on_host:
            inputs = [foreign.to_numpy(x) if isinstance(x, torch.Tensor) else x for x in inputs]
        elif not any(isinstance(x, torch.Tensor) for x in inputs):  # Only arguments tell the device.
            inputs = [*inputs, torch.empty(1, device=self._piece.device)]
        results = function(*inputs, *views)
        if WATCHERS:
            call = Call(function.compile(*inputs, *views), (*inputs, *self._weights.kept(weights)))
            for calls in list(WATCHERS.values()):
                calls.append(call)
        return list(map(_TO_TENSOR, results)) if self._is_on_host else results

    def _jitted(self, constants: Mapping[int, Array]) -> Jitted:
        """A function of the inputs, and then of the weights whose places aren't among the `constants`."""
        piece = self._piece
        known = {piece.weights[place]: data for place, data in constants.items()}
        parameters = [*piece.inputs, *(node for node in piece.weights if node not in known)]
        follow, names = functools.partial(tracing.follow, piece, known, parameters), _names(parameters)
        function = Jitted(_model(follow, names), self._options)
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

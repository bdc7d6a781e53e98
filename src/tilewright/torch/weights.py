"""Hands a part its weights, of which there are hundreds, in a few microseconds.

PyTorch has checked their shapes, strides and dtypes already. So only their addresses are left to compare.
"""

import operator
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from tilewright.frontend.capture import foreign
from tilewright.ir.dtypes import Array
from tilewright.jitted import Jitted
from tilewright.torch.examples import memory_order

Tensors = Sequence[torch.Tensor]

_ADDRESS, _VERSION = torch.Tensor.data_ptr, operator.attrgetter("_version")

_constants: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def _array(weight: torch.Tensor) -> Array:
    return foreign.to_numpy(weight.detach())


def _borrowed(weight: torch.Tensor) -> Array:
    """A view that doesn't keep the memory alive, since PyTorch keeps compiled code longer than models."""
    array = _array(weight)
    return np.asarray(SimpleNamespace(__array_interface__=array.__array_interface__)).view(array.dtype)


def _constant(weight: torch.Tensor) -> Array:
    """Its memory, with the axes in their order there. Programs share packed copies only of one array."""
    version = None if weight.is_inference() else _VERSION(weight)
    key = id(weight), _ADDRESS(weight), version, weight.dtype, weight.shape, weight.stride()
    if (data := _constants.get(key)) is None:
        data = _constants[key] = np.asarray(_array(weight).transpose(memory_order(weight)), order="C")
        data.flags.writeable = False
    return data


class Live:
    """Weights that are read afresh by each call."""

    def __init__(self, function: Jitted) -> None:
        self._function = function
        self._latest: tuple[list[int], list[Array]] = [], []

    def bind(self, weights: Tensors) -> tuple[Jitted, list[Array]]:
        """The function to call, and its last arguments. Those are valid while `weights` stay in place."""
        addresses, latest = list(map(_ADDRESS, weights)), self._latest
        if addresses != latest[0]:
            latest = self._latest = addresses, list(map(_borrowed, weights))
        return self._function, latest[1]

    def kept(self, weights: Tensors) -> list[Array]:
        """The same arguments, for keeping."""
        return list(map(_array, weights))


class _Model(NamedTuple):
    """The program for one set of weights. Those at the places `thawed` have changed, and are arguments."""

    live: Live
    thawed: list[int]
    frozen: Callable[[Tensors], Tensors]
    versioned: Callable[[Tensors], Tensors]
    state: tuple[list[int], list[int]]
    watchers: list[Any]


class Frozen:
    """Weights that are constants of the program. Models of one class share a graph, but not a program."""

    def __init__(self, jitted: Callable[[Mapping[int, Array]], Jitted]) -> None:
        self._jitted = jitted
        self._models: dict[tuple[int, ...], _Model] = {}

    def bind(self, weights: Tensors) -> tuple[Jitted, list[Array]]:
        model = self._model_of(weights)
        return model.live.bind([weights[place] for place in model.thawed])

    def kept(self, weights: Tensors) -> list[Array]:
        return [_array(weights[place]) for place in self._model_of(weights).thawed]

    def _model_of(self, weights: Tensors) -> _Model:
        model = self._models.get(identity := tuple(map(id, weights)))
        if model is None or model.state != _state(model.frozen(weights), model.versioned(weights)):
            thawed = _changed(model, weights) if model else []
            model = self._models[identity] = self._build(weights, thawed, identity)
        return model

    def _build(self, weights: Tensors, thawed: list[int], identity: tuple[int, ...]) -> _Model:
        places = [place for place in range(len(weights)) if place not in thawed]
        frozen = _picker(places)
        versioned = _picker([place for place in places if not weights[place].is_inference()])
        live = Live(self._jitted({place: _constant(weights[place]) for place in places}))
        watchers = [weakref.ref(weight, lambda _: self._models.pop(identity, None)) for weight in weights]
        return _Model(live, thawed, frozen, versioned, _state(frozen(weights), versioned(weights)), watchers)


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    return operator.itemgetter(*places) if len(places) > 1 else lambda items: [items[k] for k in places]


def _state(frozen: Tensors, versioned: Tensors) -> tuple[list[int], list[int]]:
    return list(map(_ADDRESS, frozen)), list(map(_VERSION, versioned))


def _changed(model: _Model, weights: Tensors) -> list[int]:
    """The places of the weights that have ever been moved or written."""
    places, changed = range(len(weights)), set(model.thawed)
    now = _state(model.frozen(weights), model.versioned(weights))
    for pick, old, new in zip((model.frozen, model.versioned), model.state, now, strict=True):
        changed.update(place for place, a, b in zip(pick(places), old, new, strict=True) if a != b)
    return sorted(changed)

"""Hands a part its weights, of which there are hundreds, in a few microseconds.

PyTorch has checked their shapes, strides and dtypes already. So only their addresses are left to compare.
"""

import operator
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from tilewright import foreign
from tilewright.ir.dtypes import Array
from tilewright.jitted import Jitted
from tilewright.torch.examples import memory_order

Tensors = Sequence[torch.Tensor]
# From the constants, by their places among the weights, to a function of the other weights.
Compiler = Callable[[Mapping[int, Array]], Jitted]

_ADDRESS, _VERSION = torch.Tensor.data_ptr, operator.attrgetter("_version")

# Batch normalisation writes its statistics without counting a version. Buffers of their size are compared.
MOST_COMPARED_BYTES = 1 << 15

_constants: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def _array(weight: torch.Tensor) -> Array:
    return foreign.to_numpy(weight.detach())


def _borrowed(weight: torch.Tensor) -> Array:
    """A view that doesn't keep the memory alive, since PyTorch keeps compiled code longer than models."""
    array = _array(weight)
    return np.asarray(SimpleNamespace(__array_interface__=array.__array_interface__)).view(array.dtype)


def _is_compared(weight: torch.Tensor) -> bool:
    return not isinstance(weight, torch.nn.Parameter) and weight.nbytes <= MOST_COMPARED_BYTES


def _constant(weight: torch.Tensor) -> Array:
    """Its memory, with the axes in their order there. Programs share packed copies only of one array."""
    version = None if weight.is_inference() else _VERSION(weight)
    contents = _array(weight).tobytes() if _is_compared(weight) else None
    key = id(weight), _ADDRESS(weight), version, contents, weight.dtype, weight.shape, weight.stride()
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


class _Sign:
    """Something that changes when the weights at some places do."""

    def __init__(self, read: Callable[[Any], Any], places: list[int], items: Sequence[Any]) -> None:
        self._read, self._places = read, places
        self._pick = operator.itemgetter(*places) if len(places) > 1 else lambda xs: [xs[k] for k in places]
        self._before = list(map(read, self._pick(items)))

    def changed(self, items: Sequence[Any]) -> list[int]:
        if (now := list(map(self._read, self._pick(items)))) == self._before:
            return []
        return [place for place, old, new in zip(self._places, self._before, now, strict=True) if old != new]


class _Model:
    """The program for one set of weights. Those at the places `thawed` have changed, and are arguments."""

    def __init__(
        self, jitted: Compiler, weights: Tensors, thawed: list[int], forget: Callable[[Any], Any]
    ) -> None:
        frozen = [place for place in range(len(weights)) if place not in thawed]
        self.live, self.thawed = Live(jitted({place: _constant(weights[place]) for place in frozen})), thawed
        self._watchers = [weakref.ref(weight, forget) for weight in weights]
        self._arrays = [None if place in thawed else _array(x) for place, x in enumerate(weights)]
        self._addresses = _Sign(_ADDRESS, frozen, weights)
        self._versions = _Sign(_VERSION, [k for k in frozen if not weights[k].is_inference()], weights)
        self._contents = _Sign(
            np.ndarray.tobytes, [k for k in frozen if _is_compared(weights[k])], self._arrays
        )

    def changed(self, weights: Tensors) -> list[int]:
        """The places of the frozen weights that have been moved or written."""
        return (
            self._addresses.changed(weights)
            + self._versions.changed(weights)
            + self._contents.changed(self._arrays)
        )


class Frozen:
    """Weights that are constants of the program. Models of one class share a graph, but not a program."""

    def __init__(self, jitted: Compiler) -> None:
        self._jitted = jitted
        self._models: dict[tuple[int, ...], _Model] = {}

    def bind(self, weights: Tensors) -> tuple[Jitted, list[Array]]:
        model = self._model_of(weights)
        return model.live.bind([weights[place] for place in model.thawed])

    def kept(self, weights: Tensors) -> list[Array]:
        return [_array(weights[place]) for place in self._model_of(weights).thawed]

    def _model_of(self, weights: Tensors) -> _Model:
        model = self._models.get(identity := tuple(map(id, weights)))
        changed = model.changed(weights) if model else []
        if model is None or changed:
            thawed = sorted({*changed, *(model.thawed if model else ())})
            model = _Model(self._jitted, weights, thawed, lambda _: self._models.pop(identity, None))
            self._models[identity] = model
        return model

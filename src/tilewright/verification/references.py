"""What a graph should give, and whether an outcome is as close to that as rounding allows."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.composites.constants import upstream
from tilewright.ir import dtypes, tensor
from tilewright.ir.dtypes import Array, float_format
from tilewright.ir.tensor import Graph
from tilewright.steps import Plan
from tilewright.verification.calls import Call, Outcome
from tilewright.verification.rounding import Rounding, Shaken, Sides

# An error may be this many times NumPy's own, or the most that a shaken run has shown.
FACTOR = 4
# Runs are shaken only while a difference remains, with each of these seeds in both directions.
SEEDS = 12


@dataclass(frozen=True)
class Difference:
    """`place` is that of the first value that differs. It is None if an error or their number does."""

    place: int | None = None
    index: tuple[int, ...] | None = None
    count: int = 0
    allowed: float = 0


class Reference:
    """The graph, taken literally and with its sums in float64."""

    def __init__(self, call: Call, graph: Graph, plan: Plan, rounding: Rounding) -> None:
        self.outcome = call.of_level(graph, plan)
        self._values = [] if isinstance(self.outcome, Exception) else [x for _, x in self.outcome]
        self._spreads: list[Any] = [0.0] * len(self._values)
        self._unsettled: set[int | None] = set()  # Where rounding decides a shape, or whether it raises.
        self._may_lack_nans = _masks_terms(graph)
        self._sorts = any(isinstance(node, tensor.Sort) for node in graph.nodes())
        sides: Sides = {}
        self._shaken = (
            call.of_level(Shaken(graph, rounding, seed, sign, sides).program(), plan)
            for sign, seed in itertools.product((1, -1), range(SEEDS))
        )

    def allow(self, outcome: Outcome) -> None:
        """Takes the outcome's errors for those of rounding."""
        if not self._is_alike(outcome):
            self._unsettled.add(None)
        elif not isinstance(outcome, Exception):
            for place, (expected, (_, value)) in enumerate(zip(self._values, outcome, strict=True)):
                if value.shape != expected.shape:
                    self._unsettled.add(place)
                elif value is not expected:
                    apart = distance(value, expected)
                    if self._sorts and dtypes.kind(value.dtype) == "i":  # Tied keys may lie anywhere.
                        apart = np.where(apart, np.inf, 0)
                    self._spreads[place] = np.maximum(self._spreads[place], apart)

    def difference(self, outcome: Outcome) -> Difference | None:
        while found := self._difference(outcome):
            if (shaken := next(self._shaken, None)) is None:
                break
            self.allow(shaken)
        return found

    def _is_alike(self, outcome: Outcome) -> bool:
        if isinstance(outcome, Exception) or isinstance(self.outcome, Exception):
            return isinstance(outcome, type(self.outcome))
        return [name for name, _ in outcome] == [name for name, _ in self.outcome]

    def _difference(self, outcome: Outcome) -> Difference | None:
        if not self._is_alike(outcome):
            return None if None in self._unsettled else Difference()
        for place, (_, value) in enumerate(() if isinstance(outcome, Exception) else outcome):
            if found := self._compare(place, value):
                return found
        return None

    def _compare(self, place: int, value: Array) -> Difference | None:
        expected = self._values[place]
        if value is expected or (value.shape != expected.shape and place in self._unsettled):
            return None
        if (value.shape, value.dtype.newbyteorder("=")) != (expected.shape, expected.dtype.newbyteorder("=")):
            return Difference(place)
        with np.errstate(all="ignore"):
            allowed = np.broadcast_to(FACTOR * self._spreads[place] + _last_bits(expected), value.shape)
            wrong = distance(value, expected) > allowed
            if self._may_lack_nans:
                wrong &= expected == expected
        if not wrong.any():
            return None
        index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
        return Difference(place, index, int(wrong.sum()), float(allowed[index]))


def distance(left: Array, right: Array) -> Array:
    """Zero just where they are equal, or both NaN."""
    with np.errstate(all="ignore"):
        apart = np.asarray(np.abs(left.astype(np.float64) - right.astype(np.float64)))
        if not dtypes.is_float(left.dtype):
            return np.asarray(np.maximum(apart, left != right))  # Large integers may be one float.
        if (is_open := np.isnan(apart)).any():
            is_same = (left == right) | (np.isnan(left) & np.isnan(right))
            apart[is_open] = np.where(is_same, 0, np.inf)[is_open]
        return apart


def _last_bits(expected: Array) -> Any:
    """Some targets flush subnormal numbers to zero."""
    if not dtypes.is_float(expected.dtype):
        return 0
    info = float_format(expected.dtype.newbyteorder("="))
    least = max(float(info.smallest_subnormal), float(np.finfo(dtypes.computed_as(info.dtype)).tiny))
    return np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0) * (2 * float(info.eps)) + least


def _masks_terms(graph: Graph) -> bool:
    """Whether a mask of indices may exclude terms of a product, whose NaNs then needn't reach the result."""
    nodes = graph.nodes()
    masks = [node.inputs[0] for node in nodes if isinstance(node, tensor.Map) and node.operator == "where"]
    kinds = tensor.Iota | tensor.Full | tensor.Map | tensor.View
    return any(isinstance(node, tensor.Contract) for node in nodes) and any(
        all(isinstance(node, kinds) for node in upstream(mask)) for mask in masks
    )

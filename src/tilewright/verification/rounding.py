"""Runs a graph with each inexact result moved a little, to learn how far rounding can move its outputs.

That follows cancellation, long sums and near ties, where no fixed tolerance is both safe and tight.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilewright.ir import dtypes, formulas, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array, float_format
from tilewright.ir.evaluator import Visit
from tilewright.ir.interpreter import Memory, integer
from tilewright.ir.literal import Literal, fresh_home
from tilewright.ir.statements import Allocate, Assign, Statement
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Graph, Node

# These give the same bits on every target.
EXACT = {"maximum", "minimum", "negative", "absolute", "copysign", "where", "cast"}
EXACT |= {"floor", "ceil", "trunc", "rint", "floor_divide", "remainder", "fmod"}
# An operation moves its result by up to this many epsilons. A 16-bit float is only ever rounded.
EPSILONS, EPSILONS_OF_16_BITS = 4, 0.5
# A sum's error grows with the root of its length, but a long one is summed in parts of about this many terms.
LONGEST_RUN = 1024
TF32_EPSILON = 2.0**-10
# For each time that a sum or a test for equality ran: where it was negative, or its left operand the lesser.
Sides: TypeAlias = dict[tuple[Node, int], Array]


class Rounding(NamedTuple):
    """`is_numpys` is looser: NumPy may sum term by term, in 16 bits. `is_fast` allows TF32 products."""

    is_numpys: bool = False
    is_fast: bool = False


class Shaken(Literal):
    """Two runs with one `seed` and opposite `sign` fall on both sides of a tie.

    Shaken values hardly ever hit the tie itself, but one that changes `sides` between runs could have. So
    with every other seed it does: operands count as equal, and a sum cancels to zero.
    """

    def __init__(self, graph: Graph, rounding: Rounding, seed: int, sign: int, sides: Sides) -> None:
        super().__init__(graph)
        self._rounding, self._random, self._sign = rounding, np.random.default_rng(seed), sign
        self._sides, self._visits, self._hits_ties = sides, Counter[Node](), seed % 2 == 1

    def statements(self, node: Node) -> Iterator[Statement]:
        if isinstance(node, tensor.Full) and node.value is None:
            # Fresh memory is poisoned, so whatever `np.empty` leaves open differs from the plain run.
            self.homes[node] = fresh_home(node)
            yield Allocate(self.homes[node], node.size)
            return
        yield from (statements := list(super().statements(node)))
        if isinstance(node, tensor.Map) and node.operator in ("equal", "not_equal"):
            yield from self._meeting(node) if dtypes.is_float(node.inputs[0].dtype) else ()
        if not dtypes.is_float(node.dtype) or _operator(node) in (None, *EXACT):
            return
        stage, squares = statements[-1], None
        assert isinstance(stage, Assign)
        if stage.reducer == "add" and stage.kind != "scatter":
            squares = Buffer("squares", "workspace", dtypes.F64, node.shape)
            yield Allocate(squares, node.size)
            yield stage.replace(target=ex.Element(squares, stage.target.index), value=_squared(stage))
        yield Visit(functools.partial(self._shake, node, stage, squares))
        if _operator(node) in ("add", "subtract"):
            yield Visit(functools.partial(self._cancel, node, stage.target.buffer))

    def _cancel(self, node: Node, home: Buffer, memory: Memory, _: object) -> None:
        memory[home][self._tied(node, memory[home] < 0)] = 0

    def _meeting(self, node: tensor.Map) -> Iterator[Statement]:
        """Makes the operands equal wherever they could have been."""
        less = tensor.Map("less", node.inputs)
        home, is_less = self.homes[node], fresh_home(less)

        def meet(memory: Memory, _: object) -> None:
            memory[home][self._tied(node, memory[is_less])] = node.operator == "equal"

        yield Allocate(is_less, node.size)
        yield formulas.define(less, is_less, self.read)
        yield Visit(meet)

    def _tied(self, node: Node, is_less: Array) -> Array:
        """Where this run is on another side than the first was, if it is one that hits ties."""
        self._visits[node] += 1
        first = self._sides.setdefault((node, self._visits[node]), np.array(is_less))
        if self._hits_ties and first.shape == is_less.shape:
            return np.asarray(first != is_less)
        return np.zeros(is_less.shape, bool)

    def _shake(
        self, node: Node, stage: Assign, squares: Buffer | None, memory: Memory, variables: dict[Var, Any]
    ) -> None:
        values, info = memory[stage.target.buffer], float_format(node.dtype)
        if _operator(node) in ("add", "subtract", "multiply") and _are_short(values, info.nmant // 2):
            return
        size = np.abs(values) if squares is None else np.abs(values) + np.sqrt(memory[squares])
        terms = int(integer(sym.product(variable.size for variable in stage.over), variables))
        reach = size * self._relative_error(node, terms) + float(info.smallest_subnormal)
        draws = self._random.random(values.shape, np.float32) - 0.5
        moved = values + np.nan_to_num(
            self._sign * (draws + np.copysign(0.5, draws)) * reach, posinf=0, neginf=0
        )
        values[...] = moved.astype(node.dtype) if self._rounding.is_numpys else moved

    def _relative_error(self, node: Node, terms: int) -> float:
        epsilon = float(float_format(node.dtype).eps)
        if self._rounding.is_numpys:
            return epsilon * (2 + math.sqrt(terms) if isinstance(node, tensor.Contract) else 2 + terms / 8)
        run = min(terms, LONGEST_RUN) if isinstance(node, tensor.Reduce | tensor.Contract) else terms
        computed = float(np.finfo(dtypes.computed_as(node.dtype)).eps) * max(EPSILONS, math.sqrt(run))
        is_tf32 = self._rounding.is_fast and isinstance(node, tensor.Contract) and node.dtype == dtypes.F32
        return max(computed, EPSILONS_OF_16_BITS * epsilon, TF32_EPSILON * is_tf32)


def _operator(node: Node) -> str | None:
    match node:
        case tensor.Map(operator):
            return operator
        case tensor.Reduce() | tensor.Scan() | tensor.Update():
            return node.reducer
    return "add" if isinstance(node, tensor.Contract) else None


def _squared(stage: Assign) -> ex.Expr:
    def square(value: ex.Expr) -> ex.Expr:
        return ex.apply("multiply", *[ex.cast(value, dtypes.F64)] * 2)

    if stage.kind == "contract" and isinstance(stage.value, ex.Apply):
        return ex.apply("multiply", *map(square, stage.value.operands))
    return square(stage.value)


def _are_short(values: Array, bits: int) -> bool:
    """Whether all have so few digits that nothing can have been rounded, as with small whole numbers."""
    return all(not np.any(np.frexp(part)[0].astype(float) * 2**bits % 1) for part in (values[:64], values))

"""Sums of products. All of them are einsums, whose labels are integers here."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tilewright.composites import elementwise as el
from tilewright.composites import guards
from tilewright.composites.broadcasting import broadcast_size
from tilewright.composites.reductions import reduce
from tilewright.composites.sizes import same_shape
from tilewright.composites.views import broadcast_shape, broadcast_to, relabelling, trimmed, view
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Contract, Node


class Factor(NamedTuple):
    node: Node
    labels: tuple[int, ...]

    def arranged(self, labels: Sequence[int]) -> "Factor":
        if tuple(labels) == self.labels:
            return self
        return Factor(view(self.node, relabelling(self.node.shape, self.labels, labels)), tuple(labels))

    def summed_to(self, needed: set[int]) -> "Factor":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        return Factor(
            reduce("add", self.node, axes), tuple(label for label in self.labels if label in needed)
        )


def einsum(factors: Sequence[Factor], output: Sequence[int]) -> Node:
    """A dimension of size 1 broadcasts against the others of its label."""
    factors = [factor.arranged(list(dict.fromkeys(factor.labels))) for factor in factors]
    sizes = _label_sizes(factors)
    pending = [_without_broadcasts(factor, sizes) for factor in factors]
    while len(pending) > 1:
        first, second = _cheapest_pair(pending, sizes)
        right, left = pending.pop(second), pending.pop(first)
        needed = {*output, *(label for factor in pending for label in factor.labels)}
        labels = [label for label in dict.fromkeys(left.labels + right.labels) if label in needed]
        pending.insert(first, _contract(left, right, labels if pending else output))
    return pending[0].summed_to(set(output)).arranged(output).node


def _label_sizes(factors: Sequence[Factor]) -> dict[int, Int]:
    shapes = " ".join(guards.shown(factor.node.shape) for factor in factors)
    message = f"dimensions that must match differ in size, in shapes {shapes}"
    sizes: dict[int, Int] = {}
    for node, labels in factors:
        for label, size in zip(labels, node.shape, strict=True):
            sizes[label] = broadcast_size(sizes.get(label, 1), size, message)
    return sizes


def _without_broadcasts(factor: Factor, sizes: dict[int, Int]) -> Factor:
    own = zip(factor.labels, factor.node.shape, strict=True)
    node, labels = factor.arranged([label for label, size in own if size != 1 or sizes[label] == 1])
    return Factor(broadcast_to(node, tuple(sizes[label] for label in labels)), labels)


def _cheapest_pair(factors: list[Factor], sizes: dict[int, Int]) -> tuple[int, ...]:
    """Greedily: an outer product last, and otherwise the fewest multiplications."""

    def cost(pair: tuple[int, ...]) -> tuple[bool, Int]:
        left, right = (set(factors[place].labels) for place in pair)
        extents = (sym.typical(sizes[label]) for label in left | right)
        return bool(left and right and left.isdisjoint(right)), sym.product(extents)

    return min(itertools.combinations(range(len(factors)), 2), key=cost)


def _contract(left: Factor, right: Factor, labels: Sequence[int]) -> Factor:
    left, right = left.summed_to({*labels, *right.labels}), right.summed_to({*labels, *left.labels})
    if set(left.labels) <= set(labels):
        return Factor(el.multiply(left.arranged(labels).node, right.arranged(labels).node), tuple(labels))
    return Factor(Contract(left.node, right.node, left.labels, right.labels, tuple(labels)), tuple(labels))


def _aligned(
    left: Node, right: Node, left_axes: Sequence[int], right_axes: Sequence[int], message: str
) -> list[Node]:
    """Both operands, with one size for each pair of summed dimensions, which don't broadcast."""
    sides = (left, left_axes), (right, right_axes)
    common = same_shape([[x.shape[axis] for axis in axes] for x, axes in sides], message)
    aligned = []
    for x, axes in sides:
        size_at = {axis % x.ndim: size for axis, size in zip(axes, common, strict=True)}
        aligned.append(trimmed(x, tuple(size_at.get(axis, size) for axis, size in enumerate(x.shape))))
    return aligned


def batched(left: Node, right: Node, signature: str) -> Node:
    """Contracts the last dimensions as a signature such as "mk,kn->mn" says, and broadcasts the others."""
    *cores, output = (tuple(map(ord, part)) for part in signature.replace("->", ",").split(","))
    shapes = f"{guards.shown(left.shape)} and {guards.shown(right.shape)}"
    message = f"shapes {shapes} are not aligned for the product {signature}"
    if left.ndim < len(cores[0]) or right.ndim < len(cores[1]):
        raise ValueError(message)
    shared = [label for label in cores[0] if label in cores[1]]
    left_axes, right_axes = ([core.index(label) - len(core) for label in shared] for core in cores)
    factors, batches = [], []
    for node, core in zip(_aligned(left, right, left_axes, right_axes, message), cores, strict=True):
        batch = node.ndim - len(core)
        factors.append(Factor(node, (*range(-batch, 0), *core)))
        batches.append(node.shape[:batch])
    return einsum(factors, (*range(-len(broadcast_shape(*batches)), 0), *output))


def matmul_signature(left_ndim: int, right_ndim: int) -> str:
    rows, columns = "m" * (left_ndim > 1), "n" * (right_ndim > 1)
    return f"{rows}k,k{columns}->{rows}{columns}"


def matmul(left: Node, right: Node) -> Node:
    return batched(left, right, matmul_signature(left.ndim, right.ndim))


def tensordot(left: Node, right: Node, left_axes: Sequence[int], right_axes: Sequence[int]) -> Node:
    shapes = f"{guards.shown(left.shape)} and {guards.shown(right.shape)}"
    message = f"shapes {shapes} are not aligned on the summed dimensions"
    left, right = _aligned(left, right, left_axes, right_axes, message)
    partner = dict(zip(right_axes, left_axes, strict=True))
    left_labels = tuple(range(left.ndim))
    right_labels = tuple(partner.get(axis, left.ndim + axis) for axis in range(right.ndim))
    output = [label for label in left_labels + right_labels if label not in left_axes]
    return einsum([Factor(left, left_labels), Factor(right, right_labels)], output)

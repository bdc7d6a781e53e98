"""Keeps the parts of a program apart for which `tw.scope` overrides the tuning."""

from collections import defaultdict

from tilewright.errors import Overrides, overrides_at
from tilewright.ir.tensor import Gather, Map, Node, View


def may_absorb(reader: Node, operand: Node) -> bool:
    """Whether a rewrite may move the operand's work to where its reader is."""
    return overrides_at(operand.location) in (Overrides(), overrides_at(reader.location))


def leaving_their_scope(nodes: list[Node]) -> set[Node]:
    """The values that need memory, as inlining would compute them under other overrides than their own."""
    if all(overrides_at(node.location) == Overrides() for node in nodes):
        return set()
    readers: dict[Node, set[Overrides]] = defaultdict(set)
    leaving = set[Node]()
    for node in reversed(nodes):
        own = overrides_at(node.location)
        if isinstance(node, Map | Gather) and own != Overrides() and readers[node] - {own}:
            leaving.add(node)
        for operand in node.operands:
            readers[operand] |= readers[node] if isinstance(node, View) else {own}
    return leaving

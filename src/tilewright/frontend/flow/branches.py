"""The two arms of a traced condition, and the nodes that join them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tilewright.composites import checks
from tilewright.composites import elementwise as el
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.flow import forms, snapshots
from tilewright.frontend.flow.bodies import Body, Outside, rebuilt
from tilewright.frontend.flow.copies import watch_copies
from tilewright.frontend.flow.exceptions import postpone
from tilewright.frontend.flow.forms import Form, Same
from tilewright.frontend.flow.frames import IGNORED, Frame, Site, Way
from tilewright.frontend.flow.passages import Passage, results_of
from tilewright.frontend.flow.sharing import share, sharing_of
from tilewright.ir import tensor
from tilewright.ir.control import Branch, Carried, Require
from tilewright.ir.tensor import Node

_CHEAP = (tensor.Map, tensor.Iota, tensor.Gather, Require)


@dataclass
class _Arm:
    """`values` has the variables that are live when it ends. One that ends in an `error` has none."""

    body: Body = field(default_factory=Body)
    values: dict[str, Any] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    ways: frozenset[Way] = frozenset()
    error: Exception | None = None


class Fork:
    """Trace each `arm` in turn, the one for a true `condition` first, and then `join` them."""

    def __init__(self, frame: Frame, site: Site, condition: Node, widens: bool = False) -> None:
        self._frame, self._site, self._condition, self._widens = frame, site, condition, widens
        self._before, self._outside = frame.values(), Outside()
        self._arms: list[_Arm] = []

    @contextmanager
    def arm(self) -> Iterator[None]:
        frame = self._frame
        self._arms.append(arm := _Arm())
        with frame.tracing(), arm.body.entered(), snapshots.unchanged(frame.roots(self._site)):
            try:
                yield
            except Exception as error:
                if not postpone(error):
                    raise
                arm.error = error
            else:
                arm.values = {name: frame[name] for name in self._site.live(frame.ways) & frame.cells.keys()}
                arm.changed, arm.ways = frame.changed_since(self._before), frame.ways

    def join(self) -> None:
        first, second = self._arms
        if first.error and second.error:
            raise second.error
        perform(self._join, first, second)

    def _join(self, *arms: _Arm) -> None:
        outdated = {storage for arm in arms if not arm.error for storage in arm.body.outdated}
        merged: dict[str, Form] = {}
        for name in self._before:
            if any(name in arm.changed for arm in arms):
                first, second = (Same(arm.values.get(name, IGNORED)) for arm in arms)
                form = forms.joined(first, second, name, self._widens)
                merged[name] = forms.exported(form, name, self._outside, outdated)
        results = []
        for arm in arms:
            with arm.body.entered():
                results.append([leaf.node(value) for _, leaf, value in forms.leaves(merged, arm.values)])
        passages = [leaf.passage for leaf in forms.leaf_forms(merged)]
        nodes = iter(_chosen(self._condition, arms, passages, results))
        values = forms.assembled(merged, lambda leaf: leaf.value(next(nodes)))
        share(merged, values, sharing_of(merged, arms[0].values) | sharing_of(merged, arms[1].values))
        for storage in outdated:
            storage.outdate()
        self._frame.assign(values)
        watch_copies(merged, values, *(arm.values for arm in arms))
        self._frame.narrow(arms[0].ways | arms[1].ways)


def _chosen(
    condition: Node, arms: Sequence[_Arm], passages: list[Passage], results: list[list[Node]]
) -> list[Node]:
    """The `results` of whichever arm runs. An arm that costs next to nothing runs without a branch."""
    conditions = condition, el.invert(condition)
    cheap = [_is_cheap(arm, nodes) for arm, nodes in zip(arms, results, strict=True)]
    if all(cheap) and not any(passage.shape for passage in passages):
        first, second = map(_run_regardless, conditions, arms, results)
        return [el.where(condition, a, b) for a, b in zip(first, second, strict=True)]
    if any(cheap):
        order = [0] if cheap[1] else [1]
        values = _run_regardless(conditions[1 - order[0]], arms[1 - order[0]], results[1 - order[0]])
    else:
        order = [0, 1]
        values = [tensor.Full(None if p.shape else 0, p.least_shape, p.dtype) for p in passages]
    replaced: dict[Node, Node] = {}
    for side in order:
        values = _branch(conditions[side], arms[side], passages, values, results[side], replaced)
    return values


def _is_cheap(arm: _Arm, results: list[Node]) -> bool:
    return not arm.body.found and all(
        isinstance(node, tensor.View | tensor.Full | tensor.Input)
        or (isinstance(node, _CHEAP) and not node.shape)
        for node in arm.body.nodes(results)
    )


def _run_regardless(condition: Node, arm: _Arm, results: list[Node]) -> list[Node]:
    copies = rebuilt(arm.body.nodes(results), {}, {arm.body.scope: tensor.current_scope()})
    for effect in map(copies.__getitem__, arm.body.effects):
        assert isinstance(effect, Require)
        with tensor.located(effect.location):
            checks.record(
                Require(el.either(el.invert(condition), effect.valid), effect.error, effect.message)
            )
    return [copies.get(node, node) for node in results]


def _branch(
    condition: Node,
    arm: _Arm,
    passages: list[Passage],
    skipped: list[Node],
    results: list[Node],
    replaced: dict[Node, Node],
) -> list[Node]:
    """The arm's `results`, or else the values in `skipped`.

    Only now is it known which storages the arm writes, so its nodes are copied to read those through their
    parameters alone. `replaced` lets the second arm read them through the results of the first.
    """
    body = arm.body
    storages = list(body.found)
    initial = [storage.journalled() for storage in storages]
    initial += [
        part for passage, node in zip(passages, skipped, strict=True) for part in passage.packed(node)
    ]
    with tensor.inside(body.scope):
        parameters = [Carried(node.shape, node.dtype) for node in initial]
        last = [body.left_in(storage) for storage in storages]
        last += [
            part for passage, node in zip(passages, results, strict=True) for part in passage.packed(node)
        ]
    inner = dict(replaced)
    for storage, parameter in zip(storages, parameters, strict=False):
        inner[body.found[storage]] = inner[body.parameters[storage]] = parameter
    copies = rebuilt(body.nodes(last), inner, {})
    last, effects = ([copies.get(node, node) for node in nodes] for nodes in (last, body.effects))
    checks.record(
        branch := Branch(
            body.scope, tuple(initial), tuple(parameters), tuple(last), tuple(effects), condition
        )
    )
    source = results_of(branch)
    for storage in storages:
        storage.node = replaced[body.found[storage]] = source(storage.node.shape, storage.node.dtype)
    return [passage.unpacked(source) for passage in passages]

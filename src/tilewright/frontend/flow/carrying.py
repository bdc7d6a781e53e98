"""Finds what a loop carries, by tracing its body until that stops growing, and makes its node."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tilewright.composites import checks, constants, guards, sizes
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.flow import forms, snapshots
from tilewright.frontend.flow.bodies import Body, Outside
from tilewright.frontend.flow.forms import IGNORED, Array, Form, Number, Same
from tilewright.frontend.flow.frames import JUMP, UNBOUND, Frame, Site, Way
from tilewright.frontend.flow.passages import results_of
from tilewright.frontend.flow.sharing import Sharing, share, sharing_of
from tilewright.frontend.integers import Integer, unwrap, wrap
from tilewright.frontend.trace import Storage
from tilewright.frontend.tracer import Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.control import Carried, Loop
from tilewright.ir.dtypes import DType
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Node, Shape

PROCEED = "the loop's condition"


class Ending(NamedTuple):
    """How a trip ends: the variables that the `next` one needs, and those needed `after` the loop."""

    next: dict[str, Any]
    after: dict[str, Any]
    proceed: Any
    ways: frozenset[Way]


def _is_int(value: object) -> bool:
    return type(value) in (int, Integer)


class Carrier:
    """Trace a `trip` until the carrier `has_learnt` nothing from it, and then `finish`.

    The first trip assumes that nothing changes. An int that it sees grow is then guessed to keep its step, so
    that it is a formula of the counter. Whatever else changes becomes a parameter.
    """

    def __init__(
        self, frame: Frame, site: Site, needed: frozenset[str], extent: Int | None, proceed: Any
    ) -> None:
        self._frame, self._site, self._before, self._proceed = frame, site, frame.values(), proceed
        self._outside = Outside()
        self.counter = Var("t", extent)
        self._runs = proceed is True and (extent is None or guards.proved(extent - 1))
        self._forms: dict[str, Form] = {
            name: Same(value) for name, value in self._before.items() if name in needed
        }
        self._steps: dict[str, Int] = {}
        self._sharing: Sharing = set()
        self._written: list[Storage] = []
        self._outdated: set[Storage] = set()
        self._is_first_trip = True
        self.may_overflow = False

    def _parameter(self, shape: Shape, dtype: DType) -> Node:
        self._parameters.append(Carried(shape, dtype))
        return self._parameters[-1]

    def _stepped(self, name: str, trips: Int) -> Any:
        return wrap(unwrap(self._before[name]) + self._steps[name] * trips)

    @contextmanager
    def trip(self) -> Iterator[None]:
        frame, self._body = self._frame, Body()
        self._parameters: list[Node] = []
        frame.depth += 1
        try:
            with self._body.entered(), snapshots.unchanged(frame.roots(self._site)):
                for storage in self._written:
                    self._body.note_write(storage)
                for storage in self._outdated:
                    storage.outdate()
                values = forms.assembled(
                    self._forms, lambda leaf: leaf.value(leaf.passage.unpacked(self._parameter))
                )
                share(self._forms, values, self._sharing)
                frame.assign(values | {name: self._stepped(name, self.counter) for name in self._steps})
                yield
                self._changed = [
                    name for name, value in frame.values().items() if value is not self._before[name]
                ]
        finally:
            frame.depth -= 1
            frame.assign(self._before)
            frame.narrow({Way.ONWARD})

    def has_learnt(self, ending: Ending) -> bool:
        """Whether the latest trip has shown that it assumed too much."""
        old, steps = dict(self._forms), dict(self._steps)
        for name, form in old.items():
            value = ending.next.get(name, IGNORED)
            if (
                not self._keeps_step(name, value, ending)
                and (new := forms.joined(form, Same(value), name)) != form
            ):
                self.may_overflow |= any(map(_may_overflow, forms.leaves({name: new}, ending.next)))
                self._forms[name] = forms.widened(form, forms.exported(new, name, self._outside))
        self._is_first_trip = False
        body, sharing = (
            self._body,
            sharing_of(self._forms, self._before) | sharing_of(self._forms, ending.next),
        )
        written = [storage for storage in body.found if body.left_in(storage) is not body.parameters[storage]]
        if (old, steps) != (self._forms, self._steps):
            self._written, self._outdated, self._sharing = written, set(), sharing
            return True
        has_grown = (
            len(body.found) > len(self._written) or body.outdated > self._outdated or sharing - self._sharing
        )
        self._written, self._outdated, self._sharing = (
            list(body.found),
            body.outdated,
            self._sharing | sharing,
        )
        return bool(has_grown)

    def _keeps_step(self, name: str, value: Any, ending: Ending) -> bool:
        if _is_int(value) and _is_int(self._before[name]) and ending.proceed is True:
            step = unwrap(value) - unwrap(self._before[name])
            if (
                self._is_first_trip
                and step != 0
                and self._outside.knows(step)
                and self.counter.extent is not None
            ):
                self._steps[name] = step
                return True
            if name in self._steps and unwrap(value) == unwrap(self._stepped(name, self.counter + 1)):
                return True
        if name in self._steps:
            del self._steps[name]
            self._forms[name] = Number(int, forms.LEAST, forms.GREATEST)
        return False

    def require_exact_start(self) -> None:
        """Refuses a first trip that would see something else than the value that its variable starts with."""
        for (name, *_), leaf, value in forms.leaves(self._forms, self._before):
            if isinstance(leaf, Array) and _is_altered(value, leaf, self._written):
                raise compile_error(f"{name} changes its type in this loop. Start it as it goes on")

    def finish(self, ending: Ending, is_independent: bool) -> bool:
        """Makes the loop. Returns whether it leaves values that unrolling would have told more of."""
        before, exits = self._before | {PROCEED: self._proceed}, ending.after | {PROCEED: ending.proceed}
        first = {name: before[name] for name in (*self._forms, PROCEED)}
        first |= {
            name: before[name] for name in self._site.live({Way.ONWARD}) & before.keys() if not self._runs
        }
        last = exits | ending.next
        outputs = self._outputs(first, exits)
        carried = self._forms | outputs
        with self._body.entered():
            place = len(self._written) + len(self._parameters)
            for _, leaf, _ in forms.leaves(outputs, {}):
                leaf.passage.unpacked(self._parameter)
            results = _packed(carried, last)
        initial = _packed(carried, first)
        body, storages = self._body, self._written
        loop = Loop(
            body.scope,
            (*(storage.journalled() for storage in storages), *initial),
            (*(body.parameters[storage] for storage in storages), *self._parameters),
            (*map(body.left_in, storages), *results),
            tuple(body.effects),
            self.counter,
            None if isinstance(outputs[PROCEED], Same) else place,
            is_independent,
        )
        checks.record(loop)
        source = results_of(loop)
        for storage in storages:
            storage.node = source(storage.node.shape, storage.node.dtype)
        values = forms.assembled(carried, lambda leaf: leaf.value(leaf.passage.unpacked(source)))
        sharing = sharing_of(carried, last) | (set() if self._runs else sharing_of(carried, first))
        share(carried, values, sharing)
        for storage in self._outdated:
            storage.outdate()
        values |= {name: self._stepped(name, sizes.greater(self.counter.size, 0)) for name in self._steps}
        self._frame.assign(
            {name: values[name] if name in exits else UNBOUND for name in self._changed if name != JUMP}
        )
        self._frame.assign({JUMP: values[JUMP]})
        self._frame.narrow(ending.ways)
        kept = [
            leaf
            for _, leaf, _ in forms.leaves({name: carried[name] for name in carried if name in exits}, {})
        ]
        return bool(sharing or self._outdated) or not all(map(_is_plain, kept)) or _computes_constants(loop)

    def _outputs(self, first: dict[str, Any], exits: dict[str, Any]) -> dict[str, Form]:
        """The forms of what no trip reads, but the loop's header or the code after it does."""
        is_steady = self._proceed is True and exits[PROCEED] is True
        outputs: dict[str, Form] = {PROCEED: Same(True) if is_steady else Number(bool)}
        for name in dict.fromkeys((*self._changed, JUMP)):
            if name in exits and name not in self._forms:
                value = exits[name]
                if type(value) is Integer and self._runs and is_steady and self.counter.extent is not None:
                    final = wrap(sym.substitute(value.value, {self.counter: self.counter.extent - 1}))
                    value = final if self._outside.can_use(final) else value
                form = forms.joined(Same(first.get(name, IGNORED)), Same(value), name)
                outputs[name] = forms.exported(form, name, self._outside, self._outdated)
        return outputs


def _packed(carried: dict[str, Form], values: dict[str, Any]) -> list[Node]:
    parts = forms.leaves(carried, values)
    return [node for _, leaf, value in parts for node in leaf.passage.packed(leaf.node(value))]


def _may_overflow(part: tuple[Any, forms.Leaf, Any]) -> bool:
    """Whether an int may double in one trip. Counting and summing are taken to stay within an int64."""
    return isinstance(part[1], Number) and max(-part[1].low, part[1].high) > 1.5 * forms.GREATEST


def _is_altered(value: Any, leaf: Array, written: list[Storage]) -> bool:
    if type(value) is Tracer:
        return leaf.is_scalar and value.storage in written
    if type(value) not in (bool, int, float) or value == 0 or value != value:
        return False
    with np.errstate(all="ignore"):
        return bool(leaf.passage.shape) or np.asarray(value, leaf.passage.dtype).item() != value


def _is_plain(leaf: forms.Leaf) -> bool:
    return isinstance(leaf, Array) and leaf.passage.shape == leaf.passage.least_shape


def _computes_constants(loop: Loop) -> bool:
    return any(
        constants.is_constant(first) and not any(isinstance(x, Buffer) for x in constants.unknowns(last))
        for first, last in zip(loop.initial, loop.results, strict=True)
    )

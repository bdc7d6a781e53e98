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
from tilewright.frontend.flow.copies import watch_copies
from tilewright.frontend.flow.forms import Array, Form, Number, Same
from tilewright.frontend.flow.frames import IGNORED, JUMP, UNBOUND, Frame, Site, Way
from tilewright.frontend.flow.passages import Source, results_of
from tilewright.frontend.flow.sharing import Sharing, share, sharing_of
from tilewright.frontend.integers import Integer, unwrap, wrap
from tilewright.frontend.trace import Storage
from tilewright.frontend.traced import Traced, is_python_number
from tilewright.frontend.tracer import Tracer, is_array
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.control import Carried, Loop
from tilewright.ir.dtypes import DType
from tilewright.ir.symbolic import Int, Sym, Var
from tilewright.ir.tensor import Node, Shape

PROCEED = "the loop's condition"
# Up to so many trips, a loop is better unrolled if it only computes Python numbers, or if it changes a shape.
MOST_PYTHON_TRIPS, MOST_RESHAPING_TRIPS = 1024, 32


class Ending(NamedTuple):
    """How a trip ends. `values` has the live variables, of which some are needed `after` the loop.

    `ways` are those in which execution may go on after the loop.
    """

    values: dict[str, Any]
    after: set[str]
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
        self.surely_runs = proceed is True and (extent is None or guards.proved(extent - 1))
        self._forms: dict[str, Form] = {name: Same(frame[name]) for name in frame.cells if name in needed}
        self._steps: dict[str, Int] = {}
        self._sharing: Sharing = set()
        self._written: list[Storage] = []
        self._outdated: set[Storage] = set()
        self._is_first_trip, self._may_overflow = True, False

    def _parameter(self, shape: Shape, dtype: DType) -> Node:
        self._parameters.append(Carried(shape, dtype))
        return self._parameters[-1]

    def _stepped(self, trips: Int) -> dict[str, Any]:
        return {name: wrap(unwrap(self._before[name]) + step * trips) for name, step in self._steps.items()}

    def _is_steady(self, ending: Ending) -> bool:
        """Whether the counter alone ends the loop."""
        return self._proceed is True and ending.values[PROCEED] is True

    @contextmanager
    def trip(self) -> Iterator[None]:
        frame, self._body = self._frame, Body()
        self._parameters: list[Node] = []
        with frame.tracing(), self._body.entered(), snapshots.unchanged(frame.roots(self._site)):
            for storage in self._written:
                self._body.expect_write(storage)
            for storage in self._outdated:
                storage.outdate()
            values = _unpacked(self._forms, self._parameter)
            share(self._forms, values, self._sharing)
            frame.assign(values | self._stepped(self.counter))
            yield
            self._changed = frame.changed_since(self._before)

    def has_learnt(self, ending: Ending) -> bool:
        """Whether the latest trip has shown that it assumed too much."""
        body, assumed = self._body, (dict(self._forms), dict(self._steps))
        for name in self._forms:
            if not self._keeps_step(name, ending):
                self._generalise(name, ending.values)
        if self._is_first_trip:
            arrays = (value for _, _, value in forms.leaves(self._forms, ending.values) if is_array(value))
            self._has_static_shapes = all(isinstance(size, int) for array in arrays for size in array.sizes)
        was_first_trip, self._is_first_trip = self._is_first_trip, False
        sharing = sharing_of(self._forms, self._before) | sharing_of(self._forms, ending.values)
        written = [storage for storage in body.found if storage in body.written]
        if assumed != (self._forms, self._steps):
            self._written, self._outdated, self._sharing = written, set(), sharing
            return True
        if was_first_trip and not body.read_too_soon:
            self._written = written  # A second trip would be just the same.
        if written == self._written and body.outdated <= self._outdated and sharing <= self._sharing:
            return False
        self._written, self._outdated, self._sharing = written, body.outdated, self._sharing | sharing
        return True

    def _keeps_step(self, name: str, ending: Ending) -> bool:
        first, last = self._before[name], ending.values.get(name)
        if _is_int(first) and _is_int(last) and self._is_steady(ending) and self.counter.extent is not None:
            growth = unwrap(last) - unwrap(first)
            if self._is_first_trip and growth != 0 and self._outside.knows(growth):
                self._steps[name] = growth
                return True
            if name in self._steps and growth == self._steps[name] * (self.counter + 1):
                return True
        if self._steps.pop(name, None) is not None:
            self._forms[name] = Number(int, forms.LEAST, forms.GREATEST)
        return False

    def _generalise(self, name: str, values: dict[str, Any]) -> None:
        old = self._forms[name]
        new = forms.joined(old, Same(values.get(name, IGNORED)), name)
        if new != old:
            self._may_overflow |= any(map(_may_double, forms.leaf_forms({name: new})))
            self._forms[name] = forms.widened(old, forms.exported(new, name, self._outside))

    def require_exact_start(self) -> None:
        """Refuses a first trip that would see something else than the value that its variable starts with."""
        for (name, *_), leaf, value in forms.leaves(self._forms, self._before):
            if isinstance(leaf, Array) and _is_altered(value, leaf, self._written):
                raise compile_error(f"{name} changes its type in this loop. Start it as it goes on")

    def is_better_unrolled(self, ending: Ending) -> bool:
        """Whether that keeps exact what the loop would make a run-time value: a Python int, or a shape."""
        trips = self.counter.extent
        if self._may_overflow or isinstance(trips, Sym):
            return self._may_overflow
        if any(leaf.passage.varies for leaf in forms.leaf_forms(self._forms)):
            return self._has_static_shapes and (trips or 0) <= MOST_RESHAPING_TRIPS
        left = [ending.values.get(name) for name in (*self._changed, PROCEED) if name != JUMP]
        traced = [x for x in snapshots.reachable(left) if issubclass(type(x), Traced)]
        if (trips or 0) > MOST_PYTHON_TRIPS or self._written or not all(map(is_python_number, traced)):
            return False
        return not any(map(_reads_arguments, (*self._body.effects, *(number.node for number in traced))))

    def finish(self, ending: Ending, is_independent: bool) -> bool:
        """Makes the loop. Returns whether it leaves values that unrolling would have told more of."""
        used = self._forms.keys() | (set() if self.surely_runs else self._site.live({Way.ONWARD}))
        first = {name: self._before[name] for name in self._before if name in used} | {PROCEED: self._proceed}
        outputs = self._outputs(first, ending)
        carried = self._forms | outputs
        loop = self._node(outputs, first, ending.values, is_independent)
        source = results_of(loop)
        for storage in self._written:
            storage.node = source(storage.node.shape, storage.node.dtype)
        values = _unpacked(carried, source)
        sharing = sharing_of(carried, ending.values) | sharing_of(carried, {} if self.surely_runs else first)
        share(carried, values, sharing)
        for name, last in ending.values.items() if self.surely_runs else ():
            if isinstance(carried.get(name), Array) and type(last) is Tracer:
                values[name].writeable = last.writeable  # The first value, read-only or not, is gone.
        for storage in self._outdated:
            storage.outdate()
        if self._steps:
            values |= self._stepped(sizes.greater(self.counter.size, 0))
        self._frame.assign(
            {name: values[name] if name in ending.after else UNBOUND for name in self._changed}
        )
        self._frame.assign({JUMP: values[JUMP]})
        self._frame.narrow(ending.ways)
        watch_copies(carried, values, first, ending.values)
        kept = forms.leaf_forms({name: carried[name] for name in carried if name in ending.after})
        is_exact = len(ending.ways) == 1 and all(isinstance(x, Array) and not x.passage.varies for x in kept)
        return bool(sharing or self._outdated) or not is_exact or _computes_constants(loop)

    def _outputs(self, first: dict[str, Any], ending: Ending) -> dict[str, Form]:
        """The forms of what no trip reads, but the loop's header or the code after it does."""
        extent, is_steady = self.counter.extent, self._is_steady(ending)
        outputs: dict[str, Form] = {PROCEED: Same(True) if is_steady else Number(bool)}
        for name in (*self._changed, JUMP):
            if name in ending.after and name not in self._forms:
                value = ending.values.get(name, IGNORED)
                if type(value) is Integer and self.surely_runs and is_steady and extent is not None:
                    final = wrap(sym.substitute(value.value, {self.counter: extent - 1}))
                    value = final if self._outside.can_use(final) else value
                form = forms.joined(Same(first.get(name, IGNORED)), Same(value), name)
                outputs[name] = forms.exported(form, name, self._outside, self._outdated)
        return outputs

    def _node(
        self, outputs: dict[str, Form], first: dict[str, Any], last: dict[str, Any], is_independent: bool
    ) -> Loop:
        body, storages, carried = self._body, self._written, self._forms | outputs
        proceed = None if isinstance(outputs[PROCEED], Same) else len(storages) + len(self._parameters)
        with body.entered():
            for leaf in forms.leaf_forms(outputs):
                leaf.passage.unpacked(self._parameter)
            results = _packed(carried, last)
        initial = _packed(carried, first)
        loop = Loop(
            body.scope,
            (*(storage.journalled() for storage in storages), *initial),
            (*(body.parameters[storage] for storage in storages), *self._parameters),
            (*map(body.left_in, storages), *results),
            tuple(body.effects),
            self.counter,
            proceed,
            is_independent,
        )
        checks.record(loop)
        return loop


def _packed(carried: dict[str, Form], values: dict[str, Any]) -> list[Node]:
    parts = forms.leaves(carried, values)
    return [node for _, leaf, value in parts for node in leaf.passage.packed(leaf.node(value))]


def _unpacked(carried: dict[str, Form], source: Source) -> dict[str, Any]:
    return forms.assembled(carried, lambda leaf: leaf.value(leaf.passage.unpacked(source)))


def _may_double(leaf: forms.Leaf) -> bool:
    """Ints that only count or sum are taken to stay within an int64."""
    return isinstance(leaf, Number) and max(-leaf.low, leaf.high) > 1.5 * forms.GREATEST


def _is_altered(value: Any, leaf: Array, written: list[Storage]) -> bool:
    if is_array(value):
        return leaf.is_scalar and value.storage in written
    if type(value) not in (bool, int, float) or value == 0 or value != value:
        return False
    with np.errstate(all="ignore"):
        return bool(leaf.passage.shape) or np.asarray(value, leaf.passage.dtype).item() != value


def _reads_arguments(node: Node) -> bool:
    return any(isinstance(unknown, Buffer) for unknown in constants.unknowns(node))


def _computes_constants(loop: Loop) -> bool:
    pairs = zip(loop.initial, loop.results, strict=True)
    return any(constants.is_constant(first) and not _reads_arguments(last) for first, last in pairs)

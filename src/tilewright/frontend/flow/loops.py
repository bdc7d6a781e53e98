"""`for` and `while`: decides whether a loop stays one, and has its body run as often as that takes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from types import TracebackType
from typing import Any, TypeAlias

from tilewright.composites import guards
from tilewright.frontend.diagnostics import compile_error, perform, user_location
from tilewright.frontend.flow.carrying import PROCEED, Carrier, Ending
from tilewright.frontend.flow.choices import Choice, both, guard, truth
from tilewright.frontend.flow.counting import Counted, as_counted
from tilewright.frontend.flow.exceptions import postpone
from tilewright.frontend.flow.frames import JUMP, Frame, Site, Way
from tilewright.frontend.flow.session import SideEffect, current_compilation, current_session
from tilewright.frontend.integers import wrap
from tilewright.frontend.traced import NeedsValue

# An innermost loop of so few trips is unrolled. A parallel one is kept, so that its promise can be checked.
SHORT = 4
# After so many trips, the rest of a `while` on concrete values is kept as a loop if it can be.
LONG = 32
# An iterator that gives more items than this, while only the run can end the loop, is taken to be endless.
MOST_UNSURE_TRIPS = 256


class Trip:
    """The user's code runs the body inside `with trip as item`."""

    def __init__(self, frame: Frame, item: object, is_traced: bool, is_tunable: bool) -> None:
        self._frame, self._item, self._is_traced, self._is_tunable = frame, item, is_traced, is_tunable
        self.error: BaseException | None = None

    def __enter__(self) -> Any:
        # Inside a body that the loop has opened, no jump can be Python's own.
        self._frame.loop_depths.append(-1 if self._is_traced else self._frame.depth)
        if self._is_tunable:
            current_session().open_tunable_trips += 1
        return self._item

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        self._frame.loop_depths.pop()
        if self._is_tunable:
            current_session().open_tunable_trips -= 1
        self.error = error if self._is_traced else None
        return self._is_traced


Trips: TypeAlias = Iterator[Trip]


class Looping:
    """One run of a loop statement. A trip `needs` some variables, and `is_nest` if it has a loop inside."""

    def __init__(
        self,
        frame: Frame,
        site: tuple[frozenset[str], ...],
        needs: frozenset[str],
        is_nest: bool,
        has_else: bool,
    ) -> None:
        self._frame, self._site, self._depth = frame, Site(*site), frame.depth
        self._between_trips = self._site._replace(onward=self._site.at_continue)
        self._needs, self._is_nest, self._has_else = needs, is_nest, has_else
        self._is_tunable = False

    def over(self, iterable: Any) -> Trips:
        counted = as_counted(iterable)
        self._is_tunable = counted is not None and counted.is_tunable
        return self._unrolled(iterable) if counted is None else self._counted(counted)

    def as_long_as(self, test: Callable[[], Any]) -> Trips:
        """Python runs the loop until a traced value has a say in whether it goes on, or it proves long."""
        for count in itertools.count():
            if self._frame.ways != {Way.ONWARD}:
                break
            if (condition := test()) is not True:
                yield from self._while(condition, test)
                return
            if count == LONG and user_location() not in current_compilation().unrolled:
                with contextlib.suppress(Exception):
                    yield from self._kept(None, True, test, can_unroll=True, may_peel=False)
                    return
            yield from self._trip(None)
        with guard(self._frame, self._site) as running:
            if running:
                yield from self._while(test(), test)

    def _trip(self, item: object) -> Trips:
        yield (trip := Trip(self._frame, item, self._frame.depth > self._depth, self._is_tunable))
        if trip.error:
            raise trip.error
        self._frame.land(Way.CONTINUE)

    def _unrolled(self, iterable: Iterable[Any]) -> Trips:
        frame, unsure_trips = self._frame, itertools.count(1)
        is_shared = isinstance(iterable, Iterator) and any(
            iterable is value for value in frame.values().values()
        )
        for item in iterable:
            with guard(frame, self._between_trips):
                yield from self._trip(item)
            if Way.ONWARD not in frame.ways:
                return
            if len(frame.ways) > 1 and is_shared:
                raise SideEffect("advancing an iterator")
            if (
                len(frame.ways) > 1
                and not isinstance(iterable, Sized)
                and next(unsure_trips) > MOST_UNSURE_TRIPS
            ):
                raise compile_error(
                    "this loop would be unrolled without end. Write it with `while` or `range`"
                )

    def _counted(self, counted: Counted, may_peel: bool = True) -> Trips:
        extent, can_unroll = counted.extent, guards.example(counted.extent) is not None
        is_short = isinstance(extent, int) and extent <= (
            1 if self._is_nest or counted.is_independent else SHORT
        )
        if not is_short and not (can_unroll and user_location() in current_compilation().unrolled):
            try:
                yield from self._kept(counted, True, lambda: True, can_unroll, may_peel)
                return
            except (NeedsValue, SideEffect):
                if not can_unroll:
                    raise
                may_peel = False
            except Exception:
                if not (may_peel or can_unroll):
                    raise
            if may_peel:
                rest = self._counted(counted.rest(), may_peel=False)
                yield from self._peeled(truth(wrap(extent) > 0), lambda: counted.item(0), rest)
                return
        yield from self._unrolled(counted)

    def _while(self, condition: Any, test: Callable[[], Any], may_peel: bool = True) -> Trips:
        def rest() -> Trips:
            yield from self._while(test(), test, may_peel=False)

        try:
            if condition is not False:
                yield from self._kept(None, condition, test, can_unroll=False, may_peel=may_peel)
            return
        except Exception as error:
            if not may_peel or isinstance(error, NeedsValue | SideEffect):
                raise
        yield from self._peeled(condition, lambda: None, rest())

    def _peeled(self, condition: Any, item: Callable[[], Any], rest: Trips) -> Trips:
        """The first trip by itself, for a loop whose variables start as something else than they go on."""
        # NumPy's `@` gives float32 for bfloat16, so a sum of products soon leaves the type that it began in.
        choice = Choice(self._frame, self._site, widens=True)
        with choice.when(condition) as taken:
            if taken:
                yield from self._trip(item())
                with guard(self._frame, self._site) as running:
                    yield from rest if running else ()
        with choice.otherwise():
            pass

    def _kept(
        self,
        counted: Counted | None,
        condition: Any,
        test: Callable[[], Any],
        can_unroll: bool,
        may_peel: bool,
    ) -> Trips:
        """Traces the loop as one. If that fails, it has changed nothing."""
        extent = None if counted is None else counted.extent
        carrier = Carrier(self._frame, self._site, self._needs, extent, condition)
        while True:
            with carrier.trip():
                try:
                    yield from self._trip(None if counted is None else counted.item(carrier.counter))
                    ending = self._ending(test, carrier)
                except Exception as error:
                    if carrier.surely_runs or type(error) is UnboundLocalError or not postpone(error):
                        raise
                    ending = Ending({PROCEED: False}, self._site.live({Way.ONWARD}), frozenset({Way.ONWARD}))
            if not perform(carrier.has_learnt, ending):
                break
            if may_peel:
                carrier.require_exact_start()
        if can_unroll and carrier.is_better_unrolled(ending):
            raise NeedsValue([carrier.counter])
        is_blurring = perform(carrier.finish, ending, counted is not None and counted.is_independent)
        if can_unroll and is_blurring:
            current_compilation().blurring.add(user_location())

    def _ending(self, test: Callable[[], Any], carrier: Carrier) -> Ending:
        frame, values = self._frame, self._frame.values()
        is_always_true = True

        def goes_on() -> Any:
            nonlocal is_always_true
            is_always_true = (verdict := test()) is True
            return verdict

        proceed = both(truth(frame.is_running()), goes_on)
        has_an_end = carrier.counter.extent is not None or not is_always_true
        runs_out = not carrier.surely_runs or (has_an_end and Way.ONWARD in frame.ways)
        runs_out |= frame.ways == {Way.ONWARD}  # What follows an endless loop is traced all the same.
        ways = frame.ways | {Way.ONWARD} if runs_out else frame.ways - {Way.ONWARD}
        live = self._site.live(ways & frame.ways) | (self._needs if Way.ONWARD in frame.ways else set())
        after = self._site.live(ways)
        if Way.BREAK in ways and not self._has_else:
            frame.leave_loop()
            ways = ways - {Way.BREAK} | {Way.ONWARD}
        values = {name: values[name] for name in values if name in live}
        return Ending(values | {JUMP: frame[JUMP], PROCEED: proceed}, after, ways)

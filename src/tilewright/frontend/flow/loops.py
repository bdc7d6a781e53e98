"""`for` and `while`: decides whether a loop stays one, and has its body run as often as that takes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from types import TracebackType
from typing import Any, TypeAlias

from tilewright.composites import guards
from tilewright.frontend.diagnostics import compile_error, perform, user_location
from tilewright.frontend.flow.carrying import Carrier, Ending
from tilewright.frontend.flow.choices import Choice, both, guard, truth
from tilewright.frontend.flow.counting import Counted, as_counted
from tilewright.frontend.flow.exceptions import postpone
from tilewright.frontend.flow.frames import JUMP, Frame, Site, Way
from tilewright.frontend.flow.session import SideEffect, current_compilation
from tilewright.frontend.integers import wrap
from tilewright.frontend.traced import NeedsValue

# An innermost loop of so few trips is unrolled.
SHORT = 4
# An iterator that gives more items than this, while only the run can end the loop, is taken to be endless.
MOST_UNSURE_TRIPS = 256


class Trip:
    """The user's code runs the body inside `with trip as item`."""

    def __init__(self, frame: Frame, item: object, is_traced: bool) -> None:
        self._frame, self._item, self._is_traced = frame, item, is_traced
        self.error: BaseException | None = None

    def __enter__(self) -> Any:
        # Inside a body that the loop has opened, no jump can be Python's own.
        self._frame.loop_depths.append(-1 if self._is_traced else self._frame.depth)
        return self._item

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        self._frame.loop_depths.pop()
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

    def over(self, iterable: Any) -> Trips:
        counted = as_counted(iterable)
        return self._unrolled(iterable) if counted is None else self._counted(counted)

    def as_long_as(self, test: Callable[[], Any]) -> Trips:
        """Python runs the loop until a traced value has a say in whether it goes on."""
        while self._frame.ways == {Way.ONWARD}:
            if (condition := test()) is not True:
                yield from self._while(condition, test)
                return
            yield from self._trip(None)
        with guard(self._frame, self._site) as running:
            if running:
                yield from self._while(test(), test)

    def _trip(self, item: object) -> Trips:
        yield (trip := Trip(self._frame, item, self._frame.depth > self._depth))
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
        is_short = isinstance(extent, int) and extent <= (1 if self._is_nest else SHORT)
        if not is_short and not (can_unroll and user_location() in current_compilation().unrolled):
            try:
                yield from self._kept(counted, True, lambda: True, may_peel)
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
                yield from self._kept(None, condition, test, may_peel)
            return
        except Exception as error:
            if not may_peel or isinstance(error, NeedsValue | SideEffect):
                raise
        yield from self._peeled(condition, lambda: None, rest())

    def _peeled(self, condition: Any, item: Callable[[], Any], rest: Trips) -> Trips:
        """The first trip by itself, for a loop whose variables start as something else than they go on."""
        choice = Choice(self._frame, self._site)
        with choice.when(condition) as taken:
            if taken:
                yield from self._trip(item())
                with guard(self._frame, self._site) as running:
                    yield from rest if running else ()
        with choice.otherwise():
            pass

    def _kept(
        self, counted: Counted | None, condition: Any, test: Callable[[], Any], may_peel: bool
    ) -> Trips:
        """Traces the loop as one. If that fails, it has changed nothing."""
        extent = None if counted is None else counted.extent
        carrier = Carrier(self._frame, self._site, self._needs, extent, condition)
        while True:
            with carrier.trip():
                try:
                    yield from self._trip(None if counted is None else counted.item(carrier.counter))
                    ending = self._ending(test, is_endless=counted is None and condition is True)
                except Exception as error:
                    if type(error) is UnboundLocalError or not postpone(error):
                        raise
                    ending = Ending({}, self._frame.values(), False, frozenset({Way.ONWARD}))
            if not perform(carrier.has_learnt, ending):
                break
            if may_peel:
                carrier.require_exact_start()
        can_unroll = extent is not None and guards.example(extent) is not None
        if can_unroll and carrier.may_overflow:
            raise NeedsValue([carrier.counter], "a Python int may outgrow an int64 in this loop")
        is_blurring = perform(carrier.finish, ending, counted is not None and counted.is_independent)
        if can_unroll and is_blurring:
            current_compilation().blurring.add(user_location())

    def _ending(self, test: Callable[[], Any], is_endless: bool) -> Ending:
        frame, values = self._frame, self._frame.values()
        goes_on = Way.ONWARD in frame.ways
        verdicts = []
        proceed = truth(both(truth(frame.is_running()), lambda: verdicts.append(test()) or verdicts[0]))
        runs_out = not is_endless or any(verdict is not True for verdict in verdicts)
        after = self._site.live(frame.ways if runs_out else frame.ways - {Way.ONWARD})
        ways = frame.ways - {Way.ONWARD} | ({Way.ONWARD} if runs_out else set())
        if Way.BREAK in ways and not self._has_else:
            frame.leave_loop()
            ways = ways - {Way.BREAK} | {Way.ONWARD}
        needed = after | (self._needs if goes_on else set())
        exits = {name: values[name] for name in values if name in after} | {JUMP: frame[JUMP]}
        return Ending(
            {name: values[name] for name in values if name in needed - {JUMP}}, exits, proceed, ways
        )

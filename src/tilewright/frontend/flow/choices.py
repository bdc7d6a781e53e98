"""`if`, `elif`, `else`, `and`, `or`, `not` and conditional expressions."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CellType
from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.flow.branches import Fork
from tilewright.frontend.flow.frames import Frame, Site, Way
from tilewright.frontend.integers import Boolean
from tilewright.frontend.operands import as_array
from tilewright.frontend.trace import is_known_while_compiling
from tilewright.frontend.traced import Traced, is_python_number

_VALUE = "this expression"


def truth(value: Any) -> Any:
    """A bool, or a `Boolean` if only the run can tell."""
    if not issubclass(type(value), Traced):
        return bool(value)
    if is_python_number(value):
        condition = value if type(value) is Boolean else value != 0
        return condition if type(condition) is bool else _settled(condition)
    array = perform(as_array, value)
    if array.size != 1:
        return perform(bool, np.zeros(2))  # NumPy's own error.
    array = array.reshape(()) if array.ndim else array
    return _settled(Boolean((array if array.dtype == bool else array != 0).node))


def _settled(condition: Boolean) -> Any:
    return bool(condition) if is_known_while_compiling(condition.node) else condition


def negation(condition: Any) -> Any:
    return Boolean(perform(el.invert, condition.node)) if type(condition) is Boolean else not condition


class Choice:
    """One `if` statement: `when` for each test, and then `otherwise`. Each says whether to run its body."""

    def __init__(self, frame: Frame, site: tuple[frozenset[str], ...], widens: bool = False) -> None:
        self._frame, self._site, self._widens = frame, Site(*site), widens
        self._is_decided = False
        # After a traced test, all that follows is in its second arm.
        self._second_arms = ExitStack()

    @contextmanager
    def _unwinding(self) -> Iterator[ExitStack]:
        """An exception ends the statement."""
        was_decided, self._is_decided = self._is_decided, True
        with self._second_arms.pop_all() as arms:
            yield arms
            self._second_arms, self._is_decided = arms.pop_all(), was_decided

    def ask(self, test: Callable[[], Any]) -> Any:
        """The test of an `elif`."""
        if not self._is_decided:
            with self._unwinding():
                return test()
        return False

    @contextmanager
    def when(self, condition: Any) -> Iterator[bool]:
        with self._unwinding() as arms:
            if type(condition) is bool:
                yield condition
            else:
                fork = Fork(self._frame, self._site, condition.node, self._widens)
                with fork.arm():
                    yield True
                arms.enter_context(_second_arm(fork))
        self._is_decided |= condition is True

    @contextmanager
    def otherwise(self) -> Iterator[bool]:
        with self._second_arms:
            yield not self._is_decided


@contextmanager
def _second_arm(fork: Fork) -> Iterator[None]:
    with fork.arm():
        yield
    fork.join()


@contextmanager
def guard(frame: Frame, site: tuple[frozenset[str], ...], ends_loop: bool = False) -> Iterator[bool]:
    """Runs its body unless a jump has been made. A `break` lands after the body that `ends_loop`."""
    ways, running = frame.ways, frame.is_running()
    if type(running) is bool:
        yield running
        if ends_loop and not running:
            frame.leave_loop()
        return
    fork = Fork(frame, Site(*site), running.node)
    with fork.arm():
        frame.narrow({Way.ONWARD})
        yield True
    with _second_arm(fork):
        frame.narrow(ways - {Way.ONWARD})
        if ends_loop:
            frame.leave_loop()


def choose(condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """`first() if condition else second()`."""
    if type(condition) is bool:
        return first() if condition else second()
    frame = Frame(lambda: (first, second))
    frame.cells[_VALUE] = CellType()
    fork = Fork(frame, Site(frozenset({_VALUE}), mentioned=frozenset(frame.cells)), condition.node)
    for operand in (first, second):
        with fork.arm():
            frame.assign({_VALUE: operand()})
    fork.join()
    return frame[_VALUE]


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(truth(first), second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(truth(first), lambda: first, second)

"""`tw.jit`: keeps a function's compiled programs, and compiles another when none fits a call."""

import contextlib
import dataclasses
import functools
import logging
import pkgutil
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import FunctionType, MethodType
from typing import Any, overload

from tilewright.cpu.launcher import Launcher
from tilewright.dynamo import hidden, is_tracing
from tilewright.errors import Tile
from tilewright.frontend import flow
from tilewright.frontend.capture import History, Inlined, capture, foreseen, is_part_of_a_trace, state_error
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.limits import within_limits
from tilewright.machine import Machine
from tilewright.options import Options
from tilewright.program import Program, nothing
from tilewright.turns import COMPILE_LOCK, turn

# A function keeps this many of its latest programs.
MOST_PROGRAMS = 64
# Another thread may change what a trace has read before it ends, but not time after time.
MOST_TRACES = 3
# State that is set up on first use soon settles. State that is still changing after this many calls won't.
CALLS_TO_SETTLE = 8

logger = logging.getLogger("tilewright")


class Jitted(Inlined):
    """A compiled function. It is a `functools.partial` of its launcher, so a warm call runs no Python."""

    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __new__(cls, function: Callable[..., Any], options: Options) -> "Jitted":
        self = super().__new__(cls, function)
        functools.update_wrapper(
            self, function, updated=("__dict__",) if type(function) is FunctionType else ()
        )
        return self

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.compilations = 0
        """How many programs it has built or loaded so far."""
        self._options, self._stateful_calls = options, 0
        self._history: History = {}
        self._programs: list[Program] = []  # The latest first.
        self._launcher: Launcher | None = None  # Decorating shouldn't cost a build of the runtime.
        self._undecorated_in: list[int] = []  # Threads.
        self._on_miss = hidden(self._compile_and_call)
        self._forward_to(self._on_miss)

    def compile(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for these arguments, compiled now unless there is one already. Runs nothing."""
        with turn():
            for _ in range(MOST_TRACES):
                program, state = self._program_for(args, kwargs)
                if state is None:
                    return program
            raise state_error(program.name, str(state))

    @property
    def options(self) -> Options:
        return self._options

    def with_options(self, **changes: Any) -> "Jitted":
        """The same function, with some of the options of `tw.jit` changed."""
        return Jitted(self.__wrapped__, dataclasses.replace(self._options, **changes))

    def _reload(self) -> None:
        """Later calls run what its programs have adopted."""
        with COMPILE_LOCK:
            self._forward_to(self._on_miss)

    @contextlib.contextmanager
    def undecorated(self) -> Iterator[None]:
        """Within the block, this thread's calls of it run on NumPy."""
        self._undecorated_in.append(threading.get_ident())
        try:
            self._reload()
            yield
        finally:
            self._undecorated_in.remove(threading.get_ident())

    def expect_changes(self, sizes: Mapping[str, Hashable]) -> None:
        """Makes sizes symbolic from the start. `capture.sizes` names them. Equal labels make them one."""
        self._history.update(foreseen(sizes))

    def _candidates(self) -> list[Program]:
        """In the order to try them: the most specialised is the fastest."""
        return sorted(self._programs, key=lambda program: len(program.sizes))

    def _program_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Program, str | None]:
        """A program that fits, and a description of any state that makes it fit only this once."""
        for program in self._candidates():
            if program.fits(*args, **kwargs):
                return program, None
        start, cause = time.perf_counter(), logger.isEnabledFor(logging.INFO) and self._cause(args, kwargs)
        with within_limits():
            program, state = self._build(args, kwargs)
        if cause:
            message, seconds = "compiled %s in %.3f s, as program %d%s: %s", time.perf_counter() - start
            symbolic = f" with {', '.join(map(str, program.sizes))} symbolic" if program.sizes else ""
            logger.info(message, program.name, seconds, self.compilations + 1, symbolic, cause)
        with COMPILE_LOCK:
            if state is None:
                self._programs = [program, *self._programs][:MOST_PROGRAMS]
            self.compilations += 1
        return program, state

    def _cause(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        if self._programs:
            return f"for the latest program, {self._programs[0].misfit(*args, **kwargs)}"
        return "it changes state that it computes with" if self.compilations else "the first call"

    def _build(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Program, str | None]:
        dynamic = self._options.dynamic
        for _ in range(MOST_TRACES):
            with flow.compiling(self._options.tile):
                graph, plan, state = capture(self.__wrapped__, args, kwargs, self._history, dynamic)
            with COMPILE_LOCK:
                compiled = self._options.compile(graph, plan.device)
                program = Program(graph.name, plan, compiled)
            program.on_adopting = weakref.WeakMethod(self._reload)
            if program.fits(*args, **kwargs):
                if compiled.runs_here:
                    program.load()
                return program, state
            if state is not None:
                raise state_error(graph.name, state)
            dynamic = False  # The cause may be a formula too large for the launcher's 64 bits.
        raise compile_error(
            f"{graph.name} reads something that is different each time: {program.misfit(*args, **kwargs)}. "
            "Pass its value as an argument."
        )

    def _compile_and_call(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_part_of_a_trace((args, kwargs)) or threading.get_ident() in self._undecorated_in:
            return self.__wrapped__(*args, **kwargs)
        with turn():
            program, state = self._program_for(args, kwargs)
            if state is not None:
                self._stateful_calls += 1
                if self._stateful_calls == CALLS_TO_SETTLE:
                    message = f"every call is compiled anew: {state_error(program.name, state)}"
                    warnings.warn(message, RuntimeWarning, stacklevel=2)
                return program(*args, **kwargs)
        return self._warmed().call(*args, **kwargs)

    def _warmed(self) -> Launcher:
        """The launcher, with all the programs. Later calls go straight to it."""
        with COMPILE_LOCK:
            tables = [program.load() for program in self._candidates()]
            if self._launcher is None:
                self._launcher = Launcher(tables, self._on_miss)
            self._launcher.use(tables)
            calls_python = any(program.calls_python for program in self._programs)
            if not self._undecorated_in:
                calls = self._launcher.call, Launcher(tables, nothing).call
                self._forward_to(*(map(hidden, calls) if calls_python else calls))
            return self._launcher

    def _forward_to(self, target: Callable[..., Any], attempt: Callable[..., Any] = nothing) -> None:
        self.attempt = attempt
        """Makes a call if a program that has run fits it, and otherwise gives None."""
        self.__setstate__((target, (), None, vars(self)))  # type: ignore[attr-defined]

    @property
    def func(self) -> Callable[..., Any]:
        """Dynamo looks through a partial function, and finds this. It does the same, only slower."""
        return self._on_miss

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        # Dynamo can't make a method, and would give up on the whole of the caller.
        return functools.partial(self, instance) if is_tracing() else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<tilewright.jit of {self.__wrapped__!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is pickled by name, as it would be without the decorator."""
        try:
            if pkgutil.resolve_name(f"{self.__module__}:{self.__qualname__}") is self:
                return str(self.__qualname__)
        except (AttributeError, ImportError, ValueError):
            pass
        return Jitted, (self.__wrapped__, self._options)


@overload
def jit(
    fn: Callable[..., Any],
    target: str | Machine | None = None,
    dynamic: bool | None = None,
    tile: Tile = None,
    buffers: int | None = None,
    precision: str | None = None,
) -> Jitted: ...


@overload
def jit(
    *,
    target: str | Machine | None = None,
    dynamic: bool | None = None,
    tile: Tile = None,
    buffers: int | None = None,
    precision: str | None = None,
) -> Callable[[Callable[..., Any]], Jitted]: ...


def jit(
    fn: Callable[..., Any] | None = None,
    target: str | Machine | None = None,
    dynamic: bool | None = None,
    tile: Tile = None,
    buffers: int | None = None,
    precision: str | None = None,
) -> Jitted | Callable[[Callable[..., Any]], Jitted]:
    """Compiles a NumPy function at its first call with each kind of arguments. Also a decorator.

    >>> import numpy as np
    >>> @jit
    ... def double(x):
    ...     return x + x
    >>> double(np.arange(3))
    array([0, 2, 4])

    Args:
        fn: Any callable that computes with NumPy.
        target: "cpu", "cuda", "ascend-910b", "ascend-950" or a `tw.Machine`. By default, where
            the arguments are.
        dynamic: None specialises on the first shapes and Python ints, and makes each symbolic once it
            changes. True makes those of the arguments symbolic at once. False always specialises.
        tile: Tile sizes to use in place of the compiler's choice.
        buffers: How an NPU's vector blocks share buffers, from 0 (most) to 2 (least). By default, the
            fastest.
        precision: "fast" lets a target multiply float32 with less precision. CPUs never do.
    """
    options = Options(target, dynamic, tile, buffers, precision)
    if fn is None:
        return lambda fn: jit(fn, target, dynamic, tile, buffers, precision)
    if not callable(fn):
        raise TypeError(f"tw.jit takes a function first, not {fn!r}. Give options by keyword.")
    return Jitted(fn, options)

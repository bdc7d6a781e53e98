"""A function compiled for one kind of call."""

import bisect
import dataclasses
import functools
import importlib
import inspect
import operator
import os
import reprlib
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

import numpy as np

from tilewright.backend import Compiled
from tilewright.cpu.launcher import Launcher, Table, answering, fetching, running
from tilewright.cpu.launcher.shortcuts import with_shortcuts
from tilewright.dynamo import hidden
from tilewright.foreign import Converter
from tilewright.profiles import Profile
from tilewright.steps import WRITEABLE, Op, Plan, Step
from tilewright.trials import Trials
from tilewright.turns import COMPILE_LOCK

# A profile repeats the call for about this long.
PROFILE_SECONDS = 0.1


class Program:
    """What `tw.jit(fn).compile(*args)` gives. Call it with arguments like those it was compiled for."""

    def __init__(self, name: str, plan: Plan, compiled: Compiled) -> None:
        self.name = name
        self.sizes = plan.sizes
        """The symbolic dimensions, strides and ints that it reads from each call."""
        self._plan, self._compiled = plan, compiled
        self._recogniser = Launcher([answering(plan.guards, True)], nothing)
        self._launcher = Launcher([], hidden(self._refuse))
        self._table: Table | None = None
        self.on_adopting: weakref.WeakMethod[Callable[[], None]] | None = None
        """Tells the jitted function, whose own launcher runs this program's code."""
        self._call = hidden(self._load_and_call)
        self.__signature__ = inspect.signature(self._load_and_call)
        self.calls_python = True
        """Whether a call may enter Python, as it does to convert a GPU's tensors."""

    def __repr__(self) -> str:
        return f"<tilewright.Program {self.name}>"

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def compiled(self) -> Compiled:
        return self._compiled

    @property
    def written(self) -> set[str]:
        """The names of the arrays that a call writes in place."""
        return self._plan.written

    __call__ = property(operator.attrgetter("_call"))
    """Runs the program. It never recompiles: a call that doesn't fit raises TypeError."""

    def _load_and_call(self, /, *args: Any, **kwargs: Any) -> Any:
        self.load()
        return self._launcher.call(*args, **kwargs)

    def ir(self, level: str) -> str:
        """The program as text, at the level "tensor", "tile", "block" or "execute"."""
        return self._compiled.ir(level)

    def source(self) -> str:
        """The generated code: LLVM IR, Triton or PTO assembly, by target."""
        return self._compiled.source()

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Where the time of this call goes, once it is warm. The arguments are left as they are."""
        trials = self.trials(*args, **kwargs)
        with COMPILE_LOCK:
            timer = self._compiled.timer(self._plan)
        return trials.typical(timer, PROFILE_SECONDS).profile()

    def trials(self, /, *args: Any, **kwargs: Any) -> Trials:
        """This call, to be repeated without changing its arguments."""
        bare = dataclasses.replace(self._plan, outputs=(), epilogue=())
        table = running(bare, functools.partial(Trials, self._compiled, self._plan))  # type: ignore[arg-type]
        return cast(Trials, Launcher([table], self._refuse).call(*args, **kwargs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file that `tw.load` opens, with the present values of whatever the function captured.

        Raises:
            SaveError: if the program relies on something that a file can't hold. `path` is then untouched.
        """
        importlib.import_module("tilewright.saving.files").save(self, path)

    def load(self) -> Table:
        """Makes the code ready to run, and gives a launcher's instructions for running it."""
        with COMPILE_LOCK:
            if self._table is None:
                executor = self._compiled.load(self._plan)
                plan = self._plan if callable(executor) else with_shortcuts(self._plan)
                called = (step.held for step in (*plan.guards, *plan.epilogue) if step.op is Op.CALL)
                self.calls_python = callable(executor) or any(
                    isinstance(function, FunctionType | Converter) for function in called
                )
                table = running(plan, executor)
                self._launcher.use([table])
                self._call = hidden(self._launcher.call) if self.calls_python else self._launcher.call
                self._table = table
            return self._table

    def adopt(self, compiled: Compiled) -> None:
        """From now on it runs this other compilation of its graph."""
        with COMPILE_LOCK:
            self._compiled, self._table = compiled, None
            self.load()
            if self.on_adopting and (tell := self.on_adopting()):
                tell()

    def _refuse(self, /, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            f"this call doesn't fit the compiled program {self.name}: {self.misfit(*args, **kwargs)}. "
            "Compile another, or call the jitted function, which does so by itself."
        )

    def fits(self, /, *args: Any, **kwargs: Any) -> bool:
        """Whether these arguments, and everything else that the function read, are as it was compiled for."""
        return bool(self._recogniser.call(*args, **kwargs))

    def misfit(self, /, *args: Any, **kwargs: Any) -> str:
        """The first reason why a call doesn't fit."""
        return misfit(self._plan.guards, *args, **kwargs)


def misfit(guards: Sequence[Step], /, *args: Any, **kwargs: Any) -> str:
    def fails_by(last: int) -> bool:
        return not Launcher([answering(guards[: last + 1], True)], nothing).call(*args, **kwargs)

    failing = bisect.bisect_left(range(len(guards) - 1), True, key=fails_by)
    step = guards[failing]
    if step.op not in (Op.HAS_TYPE, Op.EQUALS, Op.HAS_BITS, Op.HAS_VALUE, Op.HAS_LAYOUT):
        return step.expectation()
    found = Launcher([fetching(guards[:failing], step.source)], nothing).call(*args, **kwargs)
    return step.expectation() + "".join(f", but it is {_described(x)}" for x in found or ())


def _described(value: Any) -> str:
    if not issubclass(type(value), np.ndarray):  # A tracer passes for an array.
        is_simple = value is None or isinstance(value, bool | int | float | str | np.generic | tuple)
        return reprlib.repr(value) if is_simple else f"of type {type(value).__name__}"
    flags = "" if value.flags.num & WRITEABLE else "read-only "
    return f"{flags}{value.dtype} of shape {value.shape} and strides {value.strides}"


def nothing(*args: Any, **kwargs: Any) -> None:
    return None

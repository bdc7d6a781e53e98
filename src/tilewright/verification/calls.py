"""Makes one call many times, each with another executor, and leaves its arrays as they were."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from tilewright import foreign
from tilewright.backend import Hosted, Native
from tilewright.callables import leaves_of
from tilewright.cpu.launcher import Launcher, running
from tilewright.hosting import Sizes, arguments_of, hosted
from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array
from tilewright.ir.evaluator import evaluate, flat_results
from tilewright.ir.levels import Level, Signature
from tilewright.steps import WRITEABLE, Op, Plan, Step

# What a call raised; or else its results and then its arguments, each with the user's name for it.
Outcome: TypeAlias = Exception | list[tuple[str, Array]]


class Call:
    """`objects` is all that the function reads, with the name of each: arguments, globals and their parts."""

    def __init__(self, plan: Plan, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.plan, self._args, self._kwargs = plan, args, kwargs
        names = [step.subject for step in plan.guards if step.op.fills]
        everything = (Step(Op.TUPLE, numbers=tuple(range(len(names)))),)
        found = self._launch(dataclasses.replace(plan, outputs=(), epilogue=everything), lambda _: ())
        self.objects = list(zip(names, found, strict=True))
        arrays: dict[int, tuple[str, Array]] = {}
        for name, value in self.objects:
            if isinstance(value, np.ndarray) and value.flags.num & WRITEABLE and _is_numeric(value):
                arrays.setdefault(id(value), (name, value))
        self._saved = [(name, array, array.copy()) for name, array in arrays.values()]

    def of_function(self, function: Callable[..., Any]) -> Outcome:
        return self._outcome(lambda: function(*self._args, **self._kwargs))

    def of_executor(self, executor: Native | Hosted, plan: Plan) -> Outcome:
        return self._outcome(lambda: self._launch(plan, executor))

    def of_level(self, level: Level, plan: Plan) -> Outcome:
        def run(arrays: list[Array], sizes: Sizes) -> tuple[list[Array], Sizes]:
            return flat_results(level, arrays, list(sizes.values()))

        return self.of_executor(hosted(run, plan, Signature.of(level)), plan)

    def on_copies(self, level: Level) -> tuple[list[Array], list[Array]]:
        """The level's results, and the contents that it leaves in its arguments."""
        bare = dataclasses.replace(self.plan, outputs=(), epilogue=())
        arrays, sizes = self._launch(bare, lambda call: arguments_of(call, bare, Signature.of(level)))
        copies = [np.array(array) for array in arrays]
        return evaluate(level, copies, list(sizes.values())), copies

    def restore(self) -> None:
        for _, array, saved in self._saved:
            if not _has_bits(array, saved):
                array[...] = saved

    def _launch(self, plan: Plan, executor: Any) -> Any:
        return Launcher([running(plan, executor)], _refuse).call(*self._args, **self._kwargs)

    def _outcome(self, run: Callable[[], Any]) -> Outcome:
        try:
            with np.errstate(all="ignore"):
                results = list(_numbers(run()))
            return results + [
                (name, saved if _has_bits(array, saved) else array.copy())
                for name, array, saved in self._saved
            ]
        except (MemoryError, StateChanged):
            raise
        except Exception as error:
            return error
        finally:
            self.restore()


class StateChanged(RuntimeError):
    """Runs can't be compared, as they don't start alike."""


def _refuse(*args: Any, **kwargs: Any) -> None:
    raise StateChanged("something that the function reads changed while tw.verify ran it")


def _is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biuf" or array.dtype == dtypes.BF16


def _has_bits(array: Array, saved: Array) -> bool:
    bits = dtypes.unsigned_like(array.dtype)
    return np.array_equal(array.view(bits), saved.view(bits))


def _numbers(returned: Any) -> Iterator[tuple[str, Array]]:
    for name, value in leaves_of("result", returned):
        if _is_numeric(array := np.array(foreign.to_numpy(value) if foreign.is_foreign(value) else value)):
            yield name, array


class OnNumpy:
    """Turns other libraries' arrays into NumPy's: views of those on the CPU, and copies of those on a GPU."""

    def __init__(self) -> None:
        self.has_left_a_gpu = False
        self._made: dict[int, Array] = {}

    def __call__(self, value: Any) -> Any:
        if foreign.is_foreign(value):
            if id(value) not in self._made:
                self.has_left_a_gpu |= (is_on_gpu := getattr(value, "is_cuda", False))
                self._made[id(value)] = foreign.to_numpy(value.cpu() if is_on_gpu else value)
            return self._made[id(value)]
        if type(value) not in (tuple, list, dict):
            return value
        old = list(value.values() if isinstance(value, dict) else value)
        new = list(map(self, old))
        if all(a is b for a, b in zip(old, new, strict=True)):
            return value
        return dict(zip(value, new, strict=True)) if isinstance(value, dict) else type(value)(new)

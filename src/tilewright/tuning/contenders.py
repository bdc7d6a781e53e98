"""Compiles a program with other choices, times it on the user's call, and checks what it computes."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright import targets
from tilewright.backend import Compiled, Timer
from tilewright.cpu.launcher import hosted
from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array, float_format
from tilewright.passes.kernels.choices import Choice
from tilewright.profiles import Profile, Timing
from tilewright.program import Program
from tilewright.trials import Trials
from tilewright.turns import COMPILE_LOCK

# Contenders take turns of this length, so that each meets the same disturbances.
TURN_SECONDS = 0.02
# Of TF32, which `precision="fast"` allows.
FAST_EPSILON = 2**-10


@dataclass(frozen=True)
class Contender:
    """The program with `changes` to its choices."""

    compiled: Compiled
    timer: Timer
    changes: Mapping[str, Choice]

    def plans_of(self, launches: tuple[int, ...]) -> list[str]:
        kernels = (self._kernels[number] for number in launches)
        return list(dict.fromkeys(name for kernel in kernels if kernel for name in kernel.plans))

    def seconds_by_plan(self, profile: Profile) -> Counter[str]:
        seconds = Counter[str]()
        for block in profile.blocks:
            seconds.update(dict.fromkeys(self.plans_of(block.launches), block.seconds))
        return seconds

    @functools.cached_property
    def _kernels(self) -> list[Any]:
        return [launch.call.kernel for launch in self.compiled.tasks.launches]


class Arena:
    """Where contenders meet the `holder`, which is the program as it is now."""

    def __init__(self, program: Program, trials: Trials) -> None:
        self.program, self._plan, self._trials = program, program.plan, trials
        compiled = program.compiled
        if not compiled.times_its_target:
            raise RuntimeError("tw.tune needs the target itself, and TRITON_INTERPRET=1 only imitates a GPU")
        if trials.is_collective:
            raise ValueError(
                f"{program.name} has collectives, and each rank would try other things at other times. "
                "Tune the work between them as functions of their own."
            )
        with COMPILE_LOCK:
            self.holder = Contender(compiled, compiled.timer(self._plan), {})

    def contender(self, changes: Mapping[str, Choice]) -> Contender:
        old = self.holder.compiled
        with COMPILE_LOCK:
            tuning = replace(old.tuning, choices={**old.tuning.choices, **changes})
            compiled = targets.compile_graph(old.graph, old.machine, tuning)
            return Contender(compiled, compiled.timer(self._plan), changes)

    def turn(self, contender: Contender) -> Timing:
        return self._trials.typical(contender.timer, TURN_SECONDS)

    def agrees(self, contender: Contender, expected: list[Array]) -> bool:
        """Whether its results and writes are the holder's, but for the order of sums."""
        pairs = zip(self._outputs(contender), expected, strict=True)
        return all(_is_close(*pair, self._tolerance) for pair in pairs)

    @functools.cached_property
    def expected(self) -> list[Array]:
        return self._outputs(self.holder)

    def _outputs(self, contender: Contender) -> list[Array]:
        with COMPILE_LOCK:
            run = hosted(self._plan, contender.compiled.load(self._plan))
        results = run(self._trials.fresh())
        return [_on_host(array) for array in (*results, *self._trials.written)]

    @functools.cached_property
    def _tolerance(self) -> float:
        """Half the digits of the coarsest type that the program rounds to."""
        compiled = self.holder.compiled
        floats = {node.dtype for node in compiled.graph.nodes() if dtypes.kind(node.dtype) == "f"}
        epsilons = [float(float_format(dtype).eps) for dtype in floats]
        return math.sqrt(max([0, *epsilons, FAST_EPSILON * (compiled.tuning.precision == "fast")]))


def _on_host(array: Any) -> Array:
    """A copy. NumPy can't take torch's bfloat16, which float32 holds exactly."""
    if isinstance(array, np.ndarray):
        return array.copy()
    is_narrow = array.is_floating_point() and array.element_size() < 4
    return np.array((array.float() if is_narrow else array).cpu().numpy())


def _is_close(got: Array, wanted: Array, tolerance: float) -> bool:
    if got.shape != wanted.shape or dtypes.kind(wanted.dtype) != "f":
        return np.array_equal(got, wanted)
    got, wanted = (array.astype(dtypes.computed_as(array.dtype), copy=False) for array in (got, wanted))
    # A sum that cancels has an error like that of its neighbours.
    finite = np.abs(wanted[np.isfinite(wanted)])
    usual = float(finite.mean(dtype=np.float64)) if finite.size else 0.0
    with np.errstate(all="ignore"):
        return np.allclose(got, wanted, tolerance, tolerance * usual, equal_nan=True)

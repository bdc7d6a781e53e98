"""`tw.tune`: measures the cost model's next best plans, and keeps those that are faster.

`search` decides what to try and what to believe, within a `budget`. `contenders` compiles, times and checks
each try, and `outcome` is what the user gets.
"""

import contextlib
import inspect
import math
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tilewright import winners
from tilewright.callables import JIT_OPTIONS, as_call
from tilewright.errors import printable
from tilewright.program import Program
from tilewright.tuning.budget import Budget
from tilewright.tuning.contenders import Arena
from tilewright.tuning.outcome import Tuned
from tilewright.tuning.search import Search

__all__ = ["Tuned", "tune"]

BUDGET_SECONDS = 10.0


def tune(
    fn: Callable[..., Any], /, *args: Any, kwargs: Mapping[str, Any] | None = None, **keywords: Any
) -> Tuned:
    """Looks for faster tiles for the call `fn(*args)`, and stores them for this and later processes.

    The arguments are left as they are. Print the result for a summary.

    Args:
        fn: A plain or jitted function, a prepared ONNX model, or a `tw.Program`.
        kwargs: Keyword arguments for `fn`, whatever their names.
        keywords: `budget`, in seconds, which is 10 by default; `progress=False` to print nothing; and the
            options of `tw.jit`. Any others go to `fn`.
    """
    start = time.perf_counter()
    own = {name: keywords.pop(name) for name in ("budget", "progress", *JIT_OPTIONS) if name in keywords}
    keywords = dict(**keywords, **(kwargs or {}))
    _refuse_clashes(fn, args, keywords, own)
    budget, progress = own.pop("budget", BUDGET_SECONDS), own.pop("progress", True)
    if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 < budget < math.inf:
        raise ValueError(f"budget must be a positive number of seconds, not {budget!r}")

    def report(news: str) -> None:
        if progress:
            print(
                f"tw.tune {time.perf_counter() - start:4.1f} of {budget:g} s: {printable(news)}",
                file=sys.stderr,
            )

    fn, args, keywords = as_call(fn, args, keywords, **own)
    program = fn if isinstance(fn, Program) else fn.compile(*args, **keywords)
    arena = Arena(program, program.trials(*args, **keywords))
    tuned, winner = Search(arena, Budget(start + budget), report).run()
    if winner is None:
        return tuned
    program.adopt(winner.compiled)
    try:
        for name, choice in winner.changes.items():
            winners.keep(name, choice)
        note = "The new tiles are stored, and later compilations use them."
    except OSError as error:
        note = f"Only this program has the new tiles, as they couldn't be stored: {error}"
    return replace(tuned, notes=(note, *tuned.notes))


def _refuse_clashes(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], own: dict[str, Any]
) -> None:
    """A keyword that the function could take as well might be meant for either."""
    unfilled: set[str] = set()
    with contextlib.suppress(TypeError, ValueError):  # The call itself will say what is wrong.
        signature = inspect.signature(getattr(fn, "__wrapped__", fn))
        unfilled = signature.parameters.keys() - signature.bind_partial(*args, **kwargs).arguments.keys()
    for name in own.keys() & unfilled:
        raise TypeError(
            f"{name} is both an option of tw.tune and a parameter of the function. "
            f"Give the function its own with kwargs={{{name!r}: ...}}."
        )

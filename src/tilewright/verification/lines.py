"""Finds the first line at which the traced graph parts from NumPy, by comparing the function's variables."""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from tilewright.frontend.diagnostics import is_users
from tilewright.ir import dtypes, tensor
from tilewright.ir.dtypes import Array
from tilewright.ir.evaluator import Visit
from tilewright.ir.interpreter import Memory
from tilewright.ir.literal import Literal
from tilewright.ir.statements import Statement
from tilewright.ir.tensor import Graph, Node
from tilewright.verification.calls import Call
from tilewright.verification.verdicts import Culprit, shown

Line = tuple[str, int]
COMPUTED = (
    tensor.Map,
    tensor.Gather,
    tensor.Update,
    tensor.Reduce,
    tensor.Scan,
    tensor.Sort,
    tensor.Contract,
)
# The program is known to be wrong, so only a gross difference counts here.
CLOSE, CLOSE_IN_16_BITS = 1e-3, 5e-2


def first_wrong_line(call: Call, graph: Graph, function: Callable[..., Any]) -> Culprit | None:
    traced, made = _FirstValues(graph), dict[tuple[Line, str], Array]()
    try:
        call.on_copies(traced.program())
    except Exception:  # Its own message names the line.
        return None
    call.of_function(functools.partial(_followed, made, function))
    for (line, name), theirs in made.items():
        # Views are left to whatever reads them, so the elements may be in any order.
        kind = theirs.size, dtypes.is_float(theirs.dtype)
        rivals = {n: x for n, x in traced.values[line].items() if (x.size, dtypes.is_float(x.dtype)) == kind}
        if rivals and all(_apart(np.sort(ours), np.sort(theirs, None)).any() for ours in rivals.values()):
            node, ours = rivals.popitem()
            place = int(np.argmax(_apart(ours, theirs.ravel())))
            index = list(map(int, np.unravel_index(place, theirs.shape)))
            values = f"{shown(ours[place])}, where NumPy gives {shown(theirs.flat[place])}"
            return Culprit(node, f"{name} is{f', at {index},' * bool(index)} {values}.")
    return None


def _apart(ours: Array, theirs: Array) -> Array:
    close = CLOSE_IN_16_BITS if theirs.itemsize == 2 else CLOSE
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    scale = np.abs(theirs[np.isfinite(theirs)]).sum() / max(1, theirs.size)
    return np.asarray(~np.isclose(ours, theirs, close, close * scale, equal_nan=True))


class _FirstValues(Literal):
    """After a run, `values` has what each line's operations gave the first time."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.values: dict[Line, dict[Node, Array]] = defaultdict(dict)

    def statements(self, node: Node) -> Iterator[Statement]:
        yield from super().statements(node)
        if isinstance(node, COMPUTED) and node.location:
            yield Visit(functools.partial(self._keep, node, self.values[node.location[:2]]))

    def _keep(self, node: Node, values: dict[Node, Array], memory: Memory, _: object) -> None:
        if node not in values:
            values[node] = memory[self.homes[node]].copy()


def _followed(
    made: dict[tuple[Line, str], Array], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Calls the function, and notes the arrays that each line binds or returns the first time."""

    def entered(frame: FrameType, *_: object) -> Any:
        before, line = dict(frame.f_locals), frame.f_lineno

        def stepped(frame: FrameType, event: str, returned: object) -> Any:
            nonlocal before, line
            now = dict(frame.f_locals) | ({"The returned value": returned} if event == "return" else {})
            for name, value in now.items():
                key = (frame.f_code.co_filename, line), name
                if (
                    isinstance(value, np.ndarray | np.generic)
                    and before.get(name) is not value
                    and key not in made
                ):
                    made[key] = np.array(value)
            before, line = now, frame.f_lineno
            return stepped

        return stepped if is_users(frame) else None

    previous = sys.gettrace()
    sys.settrace(entered)
    try:
        return function(*args, **kwargs)
    finally:
        sys.settrace(previous)

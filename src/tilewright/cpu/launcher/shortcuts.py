"""Converts a call's plain CPU tensors without entering Python.

Each shortcut is a launcher of its own. It leaves whatever it doesn't recognise to its function in `foreign`,
which has the last word, and all the refusals.
"""

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from tilewright import foreign
from tilewright.cpu.launcher import Launcher, dlpack
from tilewright.cpu.launcher.tables import computing
from tilewright.dynamo import hidden
from tilewright.steps import Op, Plan, Step

# For each kind of value that it recognises, the steps that follow the fetching of that into slot 0.
_Ways: TypeAlias = Iterator[list[Step | None]]


def _as_arrays(torch: Any) -> _Ways:
    no_gradient = [Step(Op.ATTRIBUTE, 0, "requires_grad"), Step(Op.HELD), Step(Op.IS, 1, False)]
    not_recorded = [
        Step(Op.HELD, held=torch.is_grad_enabled),
        Step(Op.CALL, 1, operator.call),
        Step(Op.IS, 2, False),
    ]
    viewing = [
        Step(Op.HELD, held=torch.autograd.forward_ad),
        Step(Op.ATTRIBUTE, 3, "_current_level"),
        Step(Op.EQUALS, 4, -1),
        Step(Op.CALL, 0, torch.Tensor.is_neg),
        Step(Op.IS, 5, False),
        Step(Op.CALL, 0, torch.Tensor.untyped_storage),  # Another thread may give the tensor other memory.
        Step(Op.CALL, 6, operator.truth),  # A view into a freed storage still has an address.
        Step(Op.IS, 7, True),
        dlpack.viewing(torch.Tensor, 0, owner=6),
    ]
    for gradient in (no_gradient, not_recorded):
        for kind in (torch.Tensor, torch.nn.Parameter):
            yield [Step(Op.HAS_TYPE, 0, kind), *gradient, *viewing]


def _as_tensors(torch: Any) -> _Ways:
    yield [Step(Op.HAS_TYPE, 0, np.ndarray), dlpack.exporting(torch.Tensor, 0)]


def _noting_writes(torch: Any) -> _Ways:
    for kind in (torch.Tensor, torch.nn.Parameter):
        yield [
            Step(Op.HAS_TYPE, 0, kind),
            Step(Op.TUPLE, numbers=(0,)),
            Step(Op.CALL, 1, torch._C._increment_version),
        ]


_WAYS: dict[object, Callable[[Any], _Ways]] = {
    foreign.to_numpy: _as_arrays,
    foreign.to_torch: _as_tensors,
    foreign.note_write: _noting_writes,
}


@functools.cache
def shortcut(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A builtin that does what one of `foreign`'s functions does, for a caller that keeps no view."""
    fetch = [Step(Op.HAS_SIGNATURE, held=(), numbers=(1, 0)), Step(Op.ARGUMENT, numbers=(0,))]
    ways = _WAYS[function](sys.modules["torch"])
    tables = [computing([*fetch, *filter(None, steps)]) for steps in ways if None not in steps]
    return Launcher(tables, hidden(function)).call


def with_shortcuts(plan: Plan) -> Plan:
    def shortened(step: Step) -> Step:
        function = step.held.func if isinstance(step.held, foreign.Converter) else step.held
        is_known = step.op is Op.CALL and any(function is known for known in _WAYS)
        return step._replace(held=shortcut(function)) if is_known else step

    if "torch" not in sys.modules:
        return plan
    guards, epilogue = (tuple(map(shortened, steps)) for steps in (plan.guards, plan.epilogue))
    return dataclasses.replace(plan, guards=guards, epilogue=epilogue)

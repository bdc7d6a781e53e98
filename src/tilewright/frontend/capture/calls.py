"""From one call to a graph and the plan for calling it."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.frontend.capture import overlaps
from tilewright.frontend.capture.inputs import Inputs
from tilewright.frontend.capture.ledger import Ledger, Slot
from tilewright.frontend.capture.lifting import FloatHistory, Lifter
from tilewright.frontend.capture.proxies import reader_of
from tilewright.frontend.capture.results import Results
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.recording import Recording, is_traced
from tilewright.ir.tensor import Graph
from tilewright.steps import Op, Output, Plan, Step


def capture(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], history: FloatHistory
) -> tuple[Graph, Plan]:
    """Traces `function(*args, **kwargs)`. No array is written."""
    trace = _Trace(function, args, kwargs, history, shared=())
    if trace.conflicts:  # Only now is it known which arrays are written.
        shared = overlaps.shared_regions(trace.inputs.arrays, (written for written, _ in trace.conflicts))
        trace = _Trace(function, args, kwargs, history, shared)
    if trace.conflicts:
        written, other = (array.slot.name for array in trace.conflicts[0])
        raise compile_error(
            f"{written} is written and shares memory with {other}, which works only for aligned arrays "
            "of one dtype in native byte order. Pass a copy of one of them."
        )
    return trace.graph, trace.plan()


def is_part_of_a_trace(value: object) -> bool:
    """Whether `value` is or holds a stand-in."""
    if reader_of(value) or is_traced(value):
        return True
    items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()
    return any(map(is_part_of_a_trace, items))


class _Trace:
    """One run of the function, with the arrays in each of the `shared` regions as views of one buffer."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        history: FloatHistory,
        shared: Sequence[overlaps.Region],
    ) -> None:
        name = _name_of(function)
        self.ledger = Ledger()
        with Recording(name) as recording:
            self.inputs = Inputs(recording, shared)
            lifter = Lifter(self.ledger, self.inputs, history)
            lifted = [lifter.lift(slot) for slot in self._arguments(function, args, kwargs)]
            keywords = dict(zip(kwargs, lifted[len(args) :], strict=True))
            try:
                value = lifter.lift(self.ledger.held(function, name))(*lifted[: len(args)], **keywords)
            finally:
                lifter.functions.publish_assignments()
            self.results = Results(lifter, value)
            self.graph, self.returned = recording.finish(self.results.computed)
        self.written = {buffer for buffer, _ in self.graph.outputs if buffer.space == "argument"}
        self.conflicts = overlaps.conflicts(self.inputs.arrays, self.written)

    def _arguments(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Slot]:
        self.ledger.steps.append(Step(Op.HAS_SIGNATURE, held=tuple(kwargs), numbers=(len(args), len(kwargs))))
        named = zip((*_parameter_names(function, len(args)), *kwargs), (*args, *kwargs.values()), strict=True)
        return [
            self.ledger.fill(Step(Op.ARGUMENT, numbers=(position,), subject=name), value, is_argument=True)
            for position, (name, value) in enumerate(named)
        ]

    def plan(self) -> Plan:
        ledger = self.ledger
        self.inputs.guard_writes(self.written)
        ledger.forgive_side_effects()
        guards = tuple(ledger.steps)

        forms = {form.buffer: form for form in self.returned}
        results = [forms[buffer] for buffer, _ in self.graph.outputs if buffer.space == "result"]
        outputs = tuple(
            Output(r.buffer.dtype, r.shape, tuple(stride * r.buffer.dtype.itemsize for stride in r.strides))
            for r in results
        )
        # The back end allocates the outputs. Here they only take up their slots.
        slots = {form.buffer: ledger.fill(Step(Op.ALLOCATE)) for form in results}
        ledger.steps.clear()
        self.inputs.publish_writes(self.written)
        self.results.put_together([(form, slots[form.buffer]) for form in self.returned])
        inputs = tuple(self.inputs.sources[buffer] for buffer in self.graph.arguments)
        return Plan(guards, inputs, outputs, tuple(ledger.steps))


def _name_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        return _name_of(getattr(function, "__wrapped__", function.func))
    return str(getattr(function, "__name__", type(function).__name__))


def _parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[k] if k < len(names) else f"args[{k - len(names)}]" for k in range(count)]

"""From one call to a graph and the plan for calling it."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilewright.errors import CompileError
from tilewright.frontend import flow
from tilewright.frontend.capture import overlaps
from tilewright.frontend.capture.history import History, Observer
from tilewright.frontend.capture.inputs import Inputs
from tilewright.frontend.capture.ledger import Ledger, Slot
from tilewright.frontend.capture.lifting import Lifter
from tilewright.frontend.capture.proxies import reader_of
from tilewright.frontend.capture.readings import Readings
from tilewright.frontend.capture.results import Results
from tilewright.frontend.capture.sizes import Lessons, Sizes
from tilewright.frontend.diagnostics import compile_error
from tilewright.frontend.recording import Recording, Returned, is_traced
from tilewright.frontend.trace import NeedsFixedSizes
from tilewright.ir.levels import Signature
from tilewright.ir.tensor import Graph
from tilewright.steps import Op, Output, Plan, Step


class Captured(NamedTuple):
    """`state` says what the function does that makes the plan serve only one call, if anything."""

    graph: Graph
    plan: Plan
    state: str | None


def capture(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    dynamic: bool | None,
    lessons: Lessons | None = None,
) -> Captured:
    """Traces `function(*args, **kwargs)`, and adds what it saw to `history`. No array is written."""
    trace = _Trace(function, args, kwargs, history, dynamic, lessons)
    try:
        trace.run()
    except Exception as error:
        if trace.ledger.forgive_side_effects():
            raise
        # What worked for the first shapes must go on working, even if it can't cope with symbolic ones.
        if (not dynamic or isinstance(error, NeedsFixedSizes)) and trace.inputs.sizes.examples:
            return capture(function, args, kwargs, history, dynamic=False)
        if flow.unroll_blurring_loops():
            return capture(function, args, kwargs, history, dynamic, lessons)
        raise
    if trace.conflicts:  # Only now is it known which arrays are written.
        if state := trace.state():
            raise state_error(trace.name, state)
        shared = overlaps.shared_regions(trace.inputs.arrays, (written for written, _ in trace.conflicts))
        trace = _Trace(function, args, kwargs, history, dynamic=False, shared=shared)
        trace.run()
    if trace.conflicts:
        written, other = (array.slot.name for array in trace.conflicts[0])
        raise compile_error(
            f"{written} is written and shares memory with {other}, which works only for aligned arrays "
            "of one dtype in native byte order. Pass a copy of one of them."
        )
    if not lessons and (lessons := trace.inputs.sizes.lessons(trace.graph)) and trace.is_repeatable:
        return capture(function, args, kwargs, history, dynamic, lessons)
    return trace.finish()


def state_error(name: str, state: str) -> CompileError:
    return compile_error(f"{name} {state}")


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
        history: History,
        dynamic: bool | None,
        lessons: Lessons | None = None,
        shared: Sequence[overlaps.Region] = (),
    ) -> None:
        self.name, self._call = _name_of(function), (function, args, kwargs)
        self.ledger, self._observer, self._recording = Ledger(), Observer(history), Recording(self.name)
        sizes = Sizes(self._recording, self._observer, dynamic, lessons or {})
        self.inputs = Inputs(self._recording, sizes, shared)
        self._readings = Readings(self.ledger)

    def run(self) -> None:
        function, args, kwargs = self._call
        with self._recording:
            lifter = Lifter(self.ledger, self.inputs, self._observer, self._readings)
            lifted = [lifter.lift(slot) for slot in self._arguments(function, args, kwargs)]
            keywords = dict(zip(kwargs, lifted[len(args) :], strict=True))
            try:
                stand_in = lifter.lift(self.ledger.held(function, self.name))
                with lifter.functions.session.active():
                    value = stand_in(*lifted[: len(args)], **keywords)
            finally:
                lifter.functions.publish_assignments()
            for check in lifter.functions.session.last_checks:
                check()
            self.results = Results(lifter, value)
            self.graph, self.returned = self._recording.finish([*self.results.computed.values()])
        self.written = {buffer for buffer, _ in self.graph.outputs if buffer.space == "argument"}
        self.conflicts = overlaps.conflicts(self.inputs.arrays, self.written)

    def _arguments(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Slot]:
        self.ledger.steps.append(Step(Op.HAS_SIGNATURE, held=tuple(kwargs), numbers=(len(args), len(kwargs))))
        named = zip((*_parameter_names(function, len(args)), *kwargs), (*args, *kwargs.values()), strict=True)
        return [
            self.ledger.fill(Step(Op.ARGUMENT, numbers=(position,), subject=name), value, is_argument=True)
            for position, (name, value) in enumerate(named)
        ]

    @property
    def is_repeatable(self) -> bool:
        return not self.ledger.has_side_effects and not self._readings.first_used()

    def state(self) -> str | None:
        if changed := self.ledger.forgive_side_effects():
            return (
                f"changes {changed} and also computes with it, but Python's side effects happen only while "
                "tracing. Change it outside the function, or keep it in an array and write that in place."
            )
        return (reader := self._readings.first_used()) and (
            f"computes with what {reader}() gives, but that is called only while tracing. "
            "Call it outside the function, and pass the result in."
        )

    def finish(self) -> Captured:
        ledger, signature = self.ledger, Signature.of(self.graph)
        self.inputs.guard_writes(self.written)
        ledger.steps += (Step(Op.NOT_NEGATIVE, numbers=(guard,)) for guard in self._recording.guards)
        state = self.state()
        guards = tuple(ledger.steps)

        forms = {form.buffer: form for form in self.returned}
        outputs = {buffer: _output(forms[buffer], signature) for buffer in signature.results}
        # The back end allocates the outputs. Here they only take up their slots.
        slots = {b: ledger.fill(Step(Op.ALLOCATE)) for b in sorted(outputs, key=lambda b: outputs[b].is_late)}
        ledger.steps.clear()
        self.inputs.publish_writes(self.written)
        self.results.put_together([(form, slots[form.buffer]) for form in self.returned])

        self.inputs.sizes.settle_hints(self.graph)
        self._observer.commit()
        inputs = tuple(self.inputs.sources[buffer] for buffer in signature.arguments)
        parts = guards, inputs, tuple(outputs.values()), tuple(ledger.steps)
        return Captured(
            self.graph, Plan(*parts, signature.sizes, signature.reported, self.inputs.device), state
        )


def _output(form: Returned, signature: Signature) -> Output:
    dtype = form.buffer.dtype
    strides = tuple(stride * dtype.itemsize for stride in form.strides)
    return Output(dtype, form.shape, strides, signature.is_late(form.buffer))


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

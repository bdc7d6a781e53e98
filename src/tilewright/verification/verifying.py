"""Runs a call on NumPy, after each pass and on its target, in that order."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilewright import targets
from tilewright.callables import Model, as_call
from tilewright.errors import CompileError, InvalidIRError, printable
from tilewright.frontend import flow
from tilewright.ir import verifier
from tilewright.ir.collectives import Collective
from tilewright.ir.levels import Level, Signature, TileProgram
from tilewright.ir.naming import operation_of
from tilewright.ir.tensor import Node
from tilewright.jitted import Jitted
from tilewright.passes.pipeline import Pass
from tilewright.passes.stages.allocation import runnable
from tilewright.program import Program
from tilewright.verification.bisection import first_wrong_operation
from tilewright.verification.calls import Call, OnNumpy, Outcome
from tilewright.verification.lines import first_wrong_line
from tilewright.verification.probes import Probe
from tilewright.verification.promises import check_promises, parallel_loops
from tilewright.verification.references import Difference, Reference
from tilewright.verification.rounding import Rounding
from tilewright.verification.verdicts import (
    Culprit,
    Verification,
    VerificationError,
    closeness,
    described,
    scoped,
)


def verify(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Verification:
    """Checks that `fn(*args, **kwargs)` does what it does on NumPy, after every pass and on its target.

    The arguments end as they were. Print the result to see each step.

    >>> import numpy as np
    >>> verify(lambda x: 2 * x, np.arange(9)).steps["trace"]
    'equal'

    Args:
        fn: A plain or jitted function. A `tw.Program` or a prepared ONNX model has no NumPy function, so
            its traced graph, run on NumPy, takes that place.
        kwargs: They go to `fn`. Options of `tw.jit` that it can't take, such as `target`, go there.

    Raises:
        VerificationError: at the first difference. It names the pass, the operation and your line.
    """
    function, args, kwargs = as_call(fn, args, kwargs)
    if isinstance(function, Jitted) and isinstance(fn, Model):
        function = function.compile(*args, **kwargs)
    if isinstance(function, Program):
        return _Verifier(function, None, args, kwargs).run()
    args, kwargs = (on_numpy := OnNumpy())((args, kwargs))
    if on_numpy.has_left_a_gpu and function.options.target is None:
        function = function.with_options(target="cuda")
    return _Verifier(function.compile(*args, **kwargs), function, args, kwargs).run()


class _Verifier:
    def __init__(
        self, program: Program, jitted: Jitted | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._program, self._jitted, self._name = program, jitted, printable(program.name)
        self._compiled, self._plan, self._graph = program.compiled, program.plan, program.compiled.graph
        if not program.fits(*args, **kwargs):
            program(*args, **kwargs)  # This raises, with the reason.
        if self._plan.device != "cpu":
            raise CompileError(
                f"{self._name} needs a tensor on {self._plan.device}, which NumPy can't read. "
                "Give tw.verify the function, with each such tensor as an argument."
            )
        if any(isinstance(node, Collective) and node.exchange.ranks > 1 for node in self._graph.nodes()):
            raise CompileError(
                f"{self._name} has a collective, which one rank can't repeat alone. Verify it with one rank."
            )
        self._call = Call(self._plan, args, kwargs)
        self._rounding = Rounding(is_fast=self._compiled.tuning.precision == "fast")

    def run(self) -> Verification:
        try:
            steps, target = dict(self._steps()), self._compiled.machine.name
        finally:
            self._call.restore()  # Ctrl-C may have cut short the latest run's own restoring.
        what = (
            f"raises {type(self._numpys).__name__} like" if isinstance(self._numpys, Exception) else "equals"
        )
        standard = "NumPy" if self._jitted else "its traced graph"
        where = f"and on {target}" if self._compiled.runs_here else f"but wasn't run on {target}"
        return Verification(f"{self._name} {what} {standard} after every pass, {where}", steps)

    @functools.cached_property
    def _reference(self) -> Reference:
        return Reference(self._call, self._graph, self._plan, self._rounding)

    @functools.cached_property
    def _numpys(self) -> Outcome:
        return self._call.of_function(self._undecorated) if self._jitted else self._reference.outcome

    def _steps(self) -> Iterator[tuple[str, str]]:
        if self._jitted:
            yield "trace", self._check_trace()
        if loops := parallel_loops(self._graph):
            check_promises(self._call, self._graph)
            yield "tw.parallel", f"no conflict in {len(loops)} loop{'s' * (len(loops) > 1)}"
        last: Level = self._graph
        for step, level in self._compiled.passes(self._graph):
            remark = "changes nothing" if level is last else self._check_pass(step, level)
            yield step.name, remark + f", at the {step.completes} level" * bool(step.completes)
            last = level
        yield self._compiled.machine.name, self._check_target()

    def _undecorated(self, /, *args: Any, **kwargs: Any) -> Any:
        assert self._jitted is not None
        with contextlib.ExitStack() as stack:
            stack.enter_context(flow.compiling(self._jitted.options.tile))
            stack.enter_context(warnings.catch_warnings(action="ignore", category=RuntimeWarning))
            for helper in {id(x): x for _, x in self._call.objects if isinstance(x, Jitted)}.values():
                stack.enter_context(helper.undecorated())
            return self._jitted.__wrapped__(*args, **kwargs)

    def _check_trace(self) -> str:
        traced = self._reference.outcome
        loose = Reference(self._call, self._graph, self._plan, Rounding(is_numpys=True))
        if found := loose.difference(self._numpys):
            culprit = first_wrong_line(self._call, self._graph, self._undecorated)
            raise self._error("trace", "as soon as it is traced", found, traced, culprit)
        self._reference.allow(self._numpys)
        return closeness(traced, self._numpys)

    def _check_pass(self, step: Pass, level: Level) -> str:
        when = f'after the pass "{step.name}"'
        outcome = self._call.of_level(_runnable(level), self._plan)
        remark = self._check(outcome, step.name, when, functools.partial(self._after, step))
        try:
            if step.completes:
                verifier.verify(level)
        except InvalidIRError as error:
            raise VerificationError(f"{self._name} is malformed {when}: {error}", step.name) from None
        return remark

    def _check_target(self) -> str:
        if not self._compiled.runs_here:
            return "not checked: this computer can't run it"
        name, outcome = self._compiled.machine.name, self._call.of_function(self._program)
        return self._check(outcome, name, f"in the code for {name}: every level is right", self._on_target)

    def _check(self, outcome: Outcome, step: str, when: str, run: Callable[[Probe], Outcome]) -> str:
        if found := self._reference.difference(outcome):
            culprit = first_wrong_operation(self._call, self._graph, self._rounding, run, self._output(found))
            raise self._error(step, when, found, outcome, culprit)
        return closeness(outcome, self._numpys)

    def _after(self, last: Pass, probe: Probe) -> Outcome:
        level = next(level for step, level in self._compiled.passes(probe.graph) if step is last)
        return self._call.of_level(_runnable(level), probe.plan)

    def _on_target(self, probe: Probe) -> Outcome:
        compiled = targets.compile_graph(probe.graph, self._compiled.machine, self._compiled.tuning)
        return self._call.of_executor(compiled.load(probe.plan), probe.plan)

    def _output(self, found: Difference) -> Node | None:
        """The node that gives the value that differs."""
        if isinstance(expected := self._reference.outcome, Exception) or found.place is None:
            return None
        signature, wanted = Signature.of(self._graph), np.sort(expected[found.place][1], None).tobytes()
        results, arguments = self._call.on_copies(self._graph)
        values = dict(zip((*signature.results, *signature.arguments), (*results, *arguments), strict=True))
        matches = (node for b, node in self._graph.outputs if np.sort(values[b], None).tobytes() == wanted)
        return next(matches, None)

    def _error(
        self, step: str, when: str, found: Difference, outcome: Outcome, culprit: Culprit | None
    ) -> VerificationError:
        node = culprit.node if culprit else self._output(found)
        lines = [f"{self._name} first differs from NumPy {when}.", described(found, outcome, self._numpys)]
        if node is not None:
            role = "is the first operation that goes wrong" if culprit else "gives that value"
            lines.append(scoped(node.location, f"{operation_of(node)} {role}"))
        lines += [culprit.evidence] if culprit else []
        operation, location = (operation_of(node), node.location) if node else (None, None)
        return VerificationError("\n".join(lines), step, operation, location)


def _runnable(level: Level) -> Level:
    return runnable(level) if isinstance(level, TileProgram) else level

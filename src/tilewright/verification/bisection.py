"""Finds the first operation that goes wrong, by compiling the program up to one operation after another.

That needs to know nothing of the pass at fault, and so it works for a back end too.
"""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

from tilewright.composites.constants import upstream
from tilewright.errors import CompileError
from tilewright.ir import control
from tilewright.ir.tensor import Graph, Node
from tilewright.verification.calls import Call, Outcome
from tilewright.verification.probes import Measured, Probe
from tilewright.verification.references import Reference
from tilewright.verification.rounding import Rounding
from tilewright.verification.verdicts import Culprit, shown

LARGEST_PROBE = 1 << 26


class _Fault(NamedTuple):
    """`moment` sorts in the order that the program runs."""

    culprit: Culprit
    moment: tuple[float, ...]


def first_wrong_operation(
    call: Call, graph: Graph, rounding: Rounding, run: Callable[[Probe], Outcome], suspect: Node | None
) -> Culprit | None:
    """`suspect` is the output that `run` gets wrong, if it gives any."""
    measured = Measured(graph)
    with contextlib.suppress(Exception):  # Whatever the program raises, its operations so far are measured.
        call.on_copies(measured.program())
    untried = {node for node, shape in measured.room.items() if math.prod(shape) <= LARGEST_PROBE}
    cleared: set[Node] = set()
    first: _Fault | None = None
    while True:
        node = first.culprit.node if first else suspect
        open_nodes = (untried if node is None else untried & _causes(node, measured)) - cleared
        # A right value only suggests that its operands are right, so the culprit's own are tried in any case.
        choices = sorted(open_nodes or untried & set(node.operands if node else ()), key=lambda n: n.time)
        if not choices:
            return first and first.culprit
        untried.remove(middle := choices[len(choices) // 2])
        probe = measured.probe(middle, call.plan)
        try:
            fault = _fault(middle, probe, Reference(call, probe.graph, probe.plan, rounding), run(probe))
        except CompileError:  # The target can't store such a value.
            continue
        if fault and (first is None or fault.moment < first.moment):
            first = fault
        else:
            cleared.update(upstream(middle))


def _causes(node: Node, measured: Measured) -> set[Node]:
    """All that can affect the node, in this trip of the loops around it or in an earlier one."""
    scalars = (e for e in measured.graph.effects if isinstance(e, control.Scalar) and e.time < node.time)
    return {cause for root in (node, *measured.around(node)[:1], *scalars) for cause in upstream(root)}


def _fault(node: Node, probe: Probe, reference: Reference, outcome: Outcome) -> _Fault | None:
    if isinstance(reference.outcome, Exception) or (found := reference.difference(outcome)) is None:
        return None
    if isinstance(outcome, Exception) or found.place != 0 or found.index is None:
        what = f"raises {outcome!r}" if isinstance(outcome, Exception) else "writes where it shouldn't"
        return _Fault(
            Culprit(node, f"Up to here, the program {what}."), ((*probe.around, node)[0].time, math.inf)
        )
    index, moment, trips = list(found.index), [], []
    for each in probe.around:
        moment += [each.time, trip := index.pop(0) if isinstance(each, control.Loop) else 0]
        if isinstance(each, control.Loop):
            trips.append(f"in trip {trip} of the loop at {each.location.brief if each.location else '?'}")
    ours, right = (shown(values[0][1][found.index]) for values in (outcome, reference.outcome))
    where = "".join(f", {part}" for part in (*trips, *[f"at {index}"] * bool(index)))
    return _Fault(Culprit(node, f"It gives {ours} in place of {right}{where}."), (*moment, node.time))

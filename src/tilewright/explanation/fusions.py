"""For each launch, what was fused into it, and why it isn't one with those that feed it."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.errors import overrides_at
from tilewright.explanation.account import Account, Launched, nodes_at, stage_name
from tilewright.ir import tensor
from tilewright.ir.buffers import Buffer
from tilewright.ir.naming import operation_of
from tilewright.ir.statements import Assign, assignments
from tilewright.passes.kernels.planning import Plan
from tilewright.passes.stages.decisions import Merge, Stored

_INLINED = "Inlined, each element would be computed {:.3g} times, for {:.3g} instructions each"
_PRICED = "Estimated cycles: {:,.0f} as one, and {:,.0f} apart"


class Verdict(NamedTuple):
    """A decision, which may concern an `other` launch."""

    subject: str
    reason: str
    lines: list[int]
    estimate: str = ""
    other: Launched | None = None


@dataclass
class Story:
    inlined: list[str] = field(default_factory=list)
    merged: list[Verdict] = field(default_factory=list)
    stored: list[Verdict] = field(default_factory=list)
    apart: dict[Launched, Verdict] = field(default_factory=dict)


def stories(account: Account) -> dict[Launched, Story]:
    told = {each: Story(_inlined(each)) for each in account.launches}
    runs: dict[Launched, int] = {}
    for run, (merges, homes) in enumerate(_runs_of_fusion(account)):
        runs |= dict.fromkeys(homes.values(), run)
        for merge in merges:
            owners = list(dict.fromkeys(homes.get(stage) for part in merge.parts for stage in part.stages))
            subject = " + ".join(", ".join(map(stage_name, part.stages)) for part in merge.parts)
            lines = account.sources.keys(stage.location for part in merge.parts for stage in part.stages)
            verdict = Verdict(
                subject, merge.reason, lines, _PRICED.format(*merge.cycles) if merge.cycles else ""
            )
            match owners:
                case [Launched() as only] if merge.whole:
                    told[only].merged.append(verdict)
                case [Launched() as first, *_, Launched() as last] if not merge.whole:
                    told[last].apart[first] = verdict._replace(other=first)
    for stored in (note for note in account.notes if isinstance(note, Stored)):
        price = _INLINED.format(stored.times, stored.cost)
        lines = account.sources.keys([stored.node.location])
        verdict = Verdict(operation_of(stored.node), stored.reason, lines, price)
        for each in account.launches_of(stored.node)[:1]:
            told[each].stored.append(verdict)
    for first, last, buffer in _feeds(account):
        verdict = Verdict(f"through {buffer.name}", _never_tried(first, last, runs), [], other=first)
        told[last].apart.setdefault(first, verdict)
    return told


def _inlined(launched: Launched) -> list[str]:
    """The operations that have no statement of their own."""
    own = {node for stage in assignments(launched.kernel.body) for node in nodes_at([stage.location])[-1:]}
    is_work = (node for node in launched.nodes if isinstance(node, tensor.Map | tensor.Gather))
    return [operation_of(node) for node in is_work if node not in own]


def _runs_of_fusion(account: Account) -> Iterator[tuple[list[Merge], dict[Assign, Launched]]]:
    """With the launch that each stage ended up in. A run that planned a loop in a way that lost has none."""
    named: dict[tuple[str, object], list[Launched]] = defaultdict(list)
    for each in account.launches:
        for key in itertools.product(each.kernel.plans, each.kernel.locations):
            named[key].append(each)
    merges: list[Merge] = []
    for kind, notes in itertools.groupby(account.notes, type):
        if kind is Merge:
            merges = list(notes)
        elif kind is Plan:
            homes: dict[Assign, Launched] = {}
            for plan in notes:
                stages = plan.schedule.group.stages
                places = (stage.location.parts[-1] for stage in reversed(stages) if stage.location)
                if found := next(filter(None, (named[plan.name, place] for place in places)), None):
                    homes |= dict.fromkeys(stages, found[0])
            yield merges, homes
            merges = []


def _feeds(account: Account) -> Iterator[tuple[Launched, Launched, Buffer]]:
    writers: dict[Buffer, Launched] = {}
    for each in account.launches:
        passed = each.launch.call.arguments
        yield from ((writers[b], each, b) for b in passed if b in each.reads and b in writers)
        writers |= dict.fromkeys(each.writes, each)


def _never_tried(first: Launched, last: Launched, runs: dict[Launched, int]) -> str:
    if last.finishes is first:
        return "it combines the parts of a reduction that is split among cores"
    overrides = ({overrides_at(place) for place in each.kernel.locations} for each in (first, last))
    if set.isdisjoint(*overrides):
        return "a scope sets other tiles or buffers for one of them"
    if first.finishes:
        return "it needs the whole result of a reduction that is split among cores"
    if runs.get(first) != runs.get(last):
        return "a loop, a branch, a collective or a value that steers the program lies between them"
    return "a result is tried only with its first reader, which is in another launch"

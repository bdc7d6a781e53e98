"""Finds the part of a group that can loop over tiles of a reduced axis, keeping only running results.

A stage in the loop can't normally read one of those results, as it isn't final. The exception is a
maximum M that is used only as `exp(z - M)`: sums of such terms are rescaled whenever M grows. That
one rule streams a softmax through the contraction that follows it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Apply, Element, Expr
from tilewright.ir.statements import Assign, depends, read_by, written_by
from tilewright.passes.stages.groups import Axis, Group


@dataclass(frozen=True, eq=False)
class Stream:
    """`inside` runs once for each tile of `axis`. `private` buffers are needed only there.

    `rescaled` gives, for each sum whose terms are proportional to exp(-M), its element of M.
    """

    axis: Axis
    before: tuple[Assign, ...]
    inside: tuple[Assign, ...]
    after: tuple[Assign, ...]
    private: frozenset[Buffer]
    maximum: Assign | None
    rescaled: dict[Assign, Element]

    def accumulates(self, stage: Assign) -> bool:
        return self.axis.of(stage) in stage.over


def find_stream(group: Group, private: set[Buffer]) -> Stream | None:
    """The loop of the group's last reduction that has one. Only the group touches `private` buffers."""
    seeds = (
        (s, axis)
        for s in reversed(group.stages)
        if s.reduces
        for axis in Axis.all_of(s)
        if axis.of(s) in s.over
    )
    return next((stream for seed, axis in seeds if (stream := _stream(group, seed, axis, private))), None)


def _stream(group: Group, seed: Assign, axis: Axis, private: set[Buffer]) -> Stream | None:
    axis = _spread(group, seed, axis)
    before: list[Assign] = []
    inside: list[Assign] = []
    after: list[Assign] = []
    for stage in group.stages:
        if axis.of(stage) is None:
            (after if any(depends(stage, earlier) for earlier in inside + after) else before).append(stage)
        elif any(depends(stage, earlier) for earlier in after):
            return None
        else:
            inside.append(stage)
    masked = any(isinstance(expr, ex.NonNegative) for stage in inside for expr in stage.expressions)
    if (len(inside) == 1 and not masked) or len(written_by(inside)) < len(inside):
        return None
    outside = read_by(before + after) | written_by(before + after)
    own = frozenset(b for b in written_by(inside) if b in private - outside and axis.dimension(b) is not None)
    unfinished = [
        stage
        for stage in inside
        if not axis.roles[stage.target.buffer] and stage.target.buffer in read_by(inside)
    ]
    if not unfinished:
        return Stream(axis, tuple(before), tuple(inside), tuple(after), own, None, {})
    if len(unfinished) > 1 or (rescaled := _rescaled_sums(inside, axis, unfinished[0], own)) is None:
        return None
    return Stream(axis, tuple(before), tuple(inside), tuple(after), own, unfinished[0], rescaled)


def _spread(group: Group, seed: Assign, axis: Axis) -> Axis:
    """The axis, joined with that of every stage that makes, uses or reduces a buffer along it."""
    members, alone = [seed], {stage: Group((stage,), ()) for stage in group.stages}
    for member in members:
        for stage in group.stages:
            if stage in members or alone[member].touches.isdisjoint(alone[stage].touches):
                continue
            links = [b for b in alone[member].conflicts(alone[stage]) if axis.roles[b]]
            others = Axis.all_of(stage)
            if not links:  # Reductions of one input can share a pass over it.
                links = [b for b in read_by([member]) & read_by([stage]) if axis.roles[b]]
                others = [other for other in others if links and other.of(stage) in stage.over]
            if joined := next(filter(None, (axis.joined(other, links) for other in others)), None):
                axis = joined
                members.append(stage)
    return axis


class _NotProportional(Exception):
    pass


def _rescaled_sums(
    inside: list[Assign], axis: Axis, maximum: Assign, private: frozenset[Buffer]
) -> dict[Assign, Element] | None:
    """None if `maximum` is used in any way that rescaling can't correct."""
    if maximum.reducer != "maximum" or len(maximum.over) != 1 or maximum.value.dtype.kind != "f":
        return None
    scaled: dict[Buffer, tuple[Assign, Element]] = {}
    sums: dict[Assign, Element] = {}
    for stage in inside:
        try:
            found = _scale_of(stage, axis, maximum, scaled)
        except _NotProportional:
            return None
        if found is None:
            continue
        if stage.reducer == "add" and axis.of(stage) in stage.over and found.free.isdisjoint(stage.over):
            sums[stage] = found
        elif stage.kind == "map" and stage.target.buffer in private:
            scaled[stage.target.buffer] = stage, found
        else:
            return None
    return sums


def _at(producer: Assign, load: Element) -> dict[sym.Var, sym.Int]:
    """The producer's variables where it writes the element that `load` reads."""
    values = {
        own: entry
        for own, entry in zip(producer.target.index, load.index, strict=True)
        if isinstance(own, sym.Var)
    }
    if set(values) != set(producer.axes):
        raise _NotProportional
    return values


def _scale_of(
    stage: Assign, axis: Axis, maximum: Assign, scaled: dict[Buffer, tuple[Assign, Element]]
) -> Element | None:
    """The element of M for which the stage's value is proportional to exp(-M); None if it doesn't use M."""
    scales: dict[Expr, Expr | None] = {}

    def scale(expr: Expr) -> Expr | None:
        if expr not in scales:
            scales[expr] = derive(expr)
        return scales[expr]

    def derive(expr: Expr) -> Expr | None:
        match expr:
            case Apply(
                "exp" | "exp_of_non_positive",
                (Apply("subtract", (term, Element(maximum.target.buffer) as top)),),
            ):
                # Only the terms of the maximum itself are sure not to overflow against a partial one.
                if term is ex.substitute(
                    maximum.value, _at(maximum, top) | {maximum.over[0]: axis.within(stage)}
                ):
                    return top
                raise _NotProportional
            case Element(maximum.target.buffer):
                raise _NotProportional
            case Element(buffer) if buffer in scaled:
                return ex.substitute(scaled[buffer][1], _at(scaled[buffer][0], expr))
        found = [scale(child) for child in expr.children]
        match expr, found:
            case _ if not any(found):
                return None
            case Apply("multiply" | "divide"), [one, None]:
                return one
            case Apply("multiply"), [None, one]:
                return one
            case Apply("cast"), [one] if dtypes.is_float(expr.dtype):  # It rounds in proportion too.
                return one
        raise _NotProportional

    if any(scale(child) for child in stage.target.children):
        raise _NotProportional
    result = scale(stage.value)
    return result if isinstance(result, Element) else None


def unroll_state(stream: Stream) -> tuple[list[Assign], list[Assign], list[Assign]]:
    """The statements before, in and after the loop, with the running results made explicit."""
    running = [stage for stage in stream.inside if stream.accumulates(stage)]
    start = [_set(s, s.neutral) for s in running]
    body = {stage: [stage.replace(resume=1) if stage in running else stage] for stage in stream.inside}
    finish = list(_rescale(stream.maximum, stream.rescaled, body)) if stream.maximum else []
    return [*stream.before, *start], [s for step in body.values() for s in step], [*finish, *stream.after]


def _set(stage: Assign, value: Expr, target: Element | None = None) -> Assign:
    return Assign(target or stage.target, value, stage.axes, location=stage.location)


def _rescale(
    maximum: Assign, sums: dict[Assign, Element], body: dict[Assign, list[Assign]]
) -> Iterable[Assign]:
    """Adds the steps of a running maximum to `body`, and gives the statements that follow the loop."""
    top, dtype = maximum.target, maximum.value.dtype
    previous, shift, fade = (top.buffer.twin(name) for name in ("previous", "shift", "fade"))

    def shifted(access: Element) -> Element:
        return Element(shift, access.index) if access.buffer is top.buffer else access

    for stage, steps in body.items():
        if stage is not maximum:
            steps[0] = steps[0].relocated(shifted)
    # Until a finite term arrives the maximum is -inf, and subtracting that would give NaN.
    finite = ex.apply("maximum", top, ex.constant(float(np.finfo(dtype).min), dtype))
    faded = ex.apply("exp_of_non_positive", ex.apply("subtract", Element(previous, top.index), finite))
    body[maximum] = [
        _set(maximum, top, Element(previous, top.index)),
        *body[maximum],
        _set(maximum, finite, Element(shift, top.index)),
        _set(maximum, faded, Element(fade, top.index)),
        *(_set(s, ex.apply("multiply", s.target, Element(fade, at.index))) for s, at in sums.items()),
    ]
    # If none ever arrives, NumPy does get NaN.
    for stage, at in sums.items():
        hopeless = ex.apply("equal", at, ex.constant(-np.inf, dtype))
        yield _set(stage, ex.apply("where", hopeless, ex.constant(np.nan, dtype), stage.target))

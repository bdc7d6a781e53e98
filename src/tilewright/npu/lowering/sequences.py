"""Writes scans, scatters and sorts as maps and reductions, in loops where their order matters."""

import functools

from tilewright.ir import expressions as ex
from tilewright.ir import formulas
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Statement, in_loops
from tilewright.ir.symbolic import Var
from tilewright.npu.lowering.arithmetic.terms import Term, where
from tilewright.passes.stages import staging


def as_maps_and_reductions(stage: Assign) -> list[Statement]:
    lower = {"scan": _scan, "scatter": _scatter, "sort": _sort}.get(stage.kind)
    return lower(stage) if lower else [stage]


def _map(target: Element, value: Expr, stage: Assign) -> Assign:
    return Assign(target, value, stage.axes, location=stage.location)


def _scan(stage: Assign) -> list[Statement]:
    assert stage.reducer
    dtype = stage.value.dtype
    running = staging.local("running", dtype, stage.axes, stage)
    step = [
        _map(running, ex.apply(stage.reducer, running, stage.value), stage),
        _map(stage.target, running, stage),
    ]
    return [
        _map(running, stage.neutral, stage),
        *in_loops(stage.over, step),
    ]


def _scatter(stage: Assign) -> list[Statement]:
    target, value = stage.target, stage.value
    if stage.reducer:
        held = formulas.load(target.buffer, target.index)
        value = ex.cast(ex.apply(stage.reducer, held, ex.cast(value, held.dtype)), target.dtype)
    return in_loops(stage.over, [_map(target, value, stage)])


def _sort(stage: Assign) -> list[Statement]:
    """A key's rank is the number of keys that come before it. Comparing all pairs suits the vector unit."""
    wanted, place = stage.over
    other = Var("l", place.size)
    words = _signed_words(Term(stage.value))
    keys = [staging.local("keys", I32, (*stage.axes, place), stage) for _ in words]

    def precedes(tie: Term, key: Element) -> Term:
        theirs, ours = Term(key.substituted({place: other})), Term(key)
        return where(tie, theirs <= ours, theirs < ours)

    def total(target: Element, value: Term, kept: Var, over: Var) -> Assign:
        return Assign(target, value.expr, (*stage.axes, kept), "reduce", "add", (over,), 0, stage.location)

    before = functools.reduce(precedes, keys, Term(ex.non_negative(place - other - 1)))
    rank, order = (
        staging.local(name, I32, (*stage.axes, v), stage) for name, v in (("rank", place), ("order", wanted))
    )
    position, nothing = Term(ex.index(place)).to(I32), Term(ex.constant(0, I32))
    chosen = where(Term(rank).equals(Term(ex.index(wanted)).to(I32)), position, nothing)
    return [
        *(staging.copy(key, word.expr, stage) for key, word in zip(keys, words, strict=True)),
        total(rank, before.to(I32), place, other),
        total(order, chosen, wanted, place),
        staging.copy(stage.target, ex.cast(order, I64), stage),
    ]


def _signed_words(key: Term) -> list[Term]:
    """int32s that order as the unsigned key does, the least significant first."""
    shifts = range(0, 8 * key.expr.dtype.itemsize, 32)
    return [((key >> shift if shift else key) ^ 1 << 31).to(I32) for shift in shifts]

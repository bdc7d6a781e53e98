"""How much of a nest each pass of its innermost loop covers, and the loops that this makes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.codegen.spans import Span
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I32
from tilewright.ir.operators import OPERATORS
from tilewright.ir.statements import Assign, read_by, written_by
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine

# Independent vectors in flight hide the latency of a reduction's chain, and a short body's loop overhead.
MOST_UNROLL = 4
UNROLLED_COST = 32
# A chain of instructions that each wait for the one before, with so few others to run beside it, stalls.
LONG_CHAIN, MOST_WIDTH = 12, 3
# So does a lookup whose position comes from other lookups, as in a search.
LONG_CHASE = 3


@dataclass(frozen=True)
class Step:
    """`unroll` vectors of `lanes` points along `vector`.

    If they are `interleaved`, they are generated as one long vector, so that their instructions alternate.
    One that `steps_back` ends a row with a whole vector that overlaps the one before, and needs no mask.
    Up to `most_at_end` vectors may end a row in one step, so that they share the loops of a reduction.
    """

    vector: Var
    lanes: int
    unroll: int
    interleaved: bool = False
    steps_back: bool = False
    most_at_end: int = 0

    @property
    def points(self) -> int:
        return self.unroll * self.lanes

    def spans(self, scope: Scope, start: Int, stop: Int) -> Iterator[list[Span]]:
        """Loops from `start`, which is a multiple of their step. Each gives the spans of one step."""
        lanes, code, length = self.lanes, scope.code, stop - start
        if self.most_at_end and isinstance(length, int) and length % self.points:
            looped = sym.round_up(max(0, length - self.most_at_end * lanes), self.points)
            yield from self.spans(scope, start, start + looped)
            places = range(looped, length, lanes)
            yield [
                Span(self.vector, scope.integer(start + at), min(lanes, length - at), lanes) for at in places
            ]
            return
        done: Int = 0
        for count in sorted({self.unroll, 1}, reverse=True):
            step = count * lanes
            divides = _remainders(length, step) == {0}
            whole = length if divides else length // step * step
            if whole != done and sym.most(length) >= step:
                with ExitStack() as loop:
                    first = scope.integer(start + done)
                    if whole - done != step:
                        first = loop.enter_context(code.count(first, scope.integer(start + whole), step))
                    width = step if self.interleaved else lanes
                    yield [Span(self.vector, first + at, width, width) for at in range(0, step, width)]
                done = whole
            if divides:
                return
        first, left = scope.integer(start + done), scope.integer(length - done)
        remainders = _remainders(length, lanes)
        if isinstance(length, int):
            yield [Span(self.vector, first, length % lanes, lanes)]
            return
        with code.when(left > 0):
            # An edge whose width is known needs no mask, which is slow to store on some CPUs.
            if remainders is not None and len(remainders - {0}) == 1:
                yield [Span(self.vector, first, max(remainders), lanes)]
            elif self.steps_back:
                with code.either(scope.integer(length) >= lanes) as (long, short):
                    with long:
                        yield [Span(self.vector, first + left - lanes, lanes, 1)]
                    with short, code.count(first, first + left) as point:
                        yield [Span(self.vector, point, 1, 1)]
            else:
                yield [Span(self.vector, first, lanes, lanes, code.lane_numbers(I32, lanes) < left.to(I32))]


def choose_step(vector: Var, stages: Sequence[Assign], machine: Machine) -> Step:
    everything = dict.fromkeys(expr for stage in stages for expr in stage.expressions)
    varying = [e for e in (*everything, *(s.target for s in stages)) if vector in e.free]
    lanes = machine.vector_bytes // max((expr.dtype.itemsize for expr in varying), default=4)
    lanes = min(lanes, 1 << max(0, sym.most(vector.size) - 1).bit_length())
    if lanes == 1 or any(vector in stage.over and not stage.reduces for stage in stages):
        return Step(vector, 1, 1)
    cost = ex.cost([s.value for s in stages], vector) + sum(isinstance(e, ex.Element) for e in varying)
    totals = sum(stage.kind in ("reduce", "scan") for stage in stages)
    # Half the registers may hold running results.
    most = min(UNROLLED_COST / max(cost, 1), machine.vector_registers / max(2 * totals, 1))
    unroll = next(u for u in (MOST_UNROLL, 2, 1) if u == 1 or u <= most)
    steps_back = _masks_slowly(varying, vector) and _may_repeat(stages)
    if unroll < MOST_UNROLL and _is_one_long_chain(varying, vector):
        return Step(vector, lanes, MOST_UNROLL, interleaved=True, steps_back=steps_back)
    # A loop of two passes costs more than their code.
    is_pair = totals and unroll < MOST_UNROLL and vector.size == 2 * unroll * lanes
    unroll *= 2 if is_pair else 1
    is_down = totals and not any(vector in stage.over for stage in stages)
    at_end = unroll + unroll // 2 if is_down else 0
    return Step(vector, lanes, unroll, steps_back=steps_back, most_at_end=at_end)


def _masks_slowly(varying: list[ex.Expr], vector: Var) -> bool:
    """Narrow or strided elements are masked one by one. Irregular ones need their vectors aligned."""
    steps = {e: e.step(vector) for e in varying if isinstance(e, ex.Element) and not e.children}
    return None not in steps.values() and any(e.dtype.itemsize < 4 or step != 1 for e, step in steps.items())


def _may_repeat(stages: Sequence[Assign]) -> bool:
    """Whether a point gives the same when it runs again: nothing is read and afterwards overwritten."""
    return all(
        stage.kind == "map" and not stage.reducer and read_by([stage]).isdisjoint(written_by(stages[place:]))
        for place, stage in enumerate(stages)
    )


def _is_one_long_chain(varying: list[ex.Expr], vector: Var) -> bool:
    """A core can't look far enough ahead to overlap such chains by itself."""
    chains: dict[ex.Expr, float] = {}
    for expr in varying:
        before = max((chains.get(child, 0) for child in expr.children), default=0)
        chains[expr] = before + (OPERATORS[expr.operator].cost if isinstance(expr, ex.Apply) else 0)
    is_narrow = max(chains.values(), default=0) >= max(LONG_CHAIN, ex.cost(varying, vector) / MOST_WIDTH)
    plain = all(e.step(vector) == 1 for e in varying if isinstance(e, ex.Element))
    lookups = [e for e in varying if isinstance(e, ex.Element) and e.children]
    is_chase = any(sum(part in lookups for part in ex.walk([last])) >= LONG_CHASE for last in lookups[-1:])
    return is_chase or (plain and is_narrow)


def _remainders(value: Int, modulus: int) -> set[int] | None:
    """The values that `value % modulus` may take, if that can be told."""
    for atom in sym.atoms(value):
        if isinstance(atom, sym.Minimum) and (factor := sym.terms(value).get((atom,))):
            sides = [_remainders(value + (side - atom) * factor, modulus) for side in (atom.left, atom.right)]
            return None if sides[0] is None or sides[1] is None else sides[0] | sides[1]
    constant = sym.terms(value).get((), 0)
    return {constant % modulus} if sym.known_divisor(value - constant) % modulus == 0 else None

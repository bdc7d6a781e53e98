"""Forms kernels. Runs of stages are fused, and each of the user's loops goes to the level where it runs best.

- If its runs don't conflict, they become the tiles of one kernel, each on a single core.
- Otherwise, if a run has work worth sharing among cores, it stays in the control program.
- Otherwise the whole loop is one task.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from tilewright.errors import overrides_at
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import transfers_in
from tilewright.ir.levels import Kernel
from tilewright.ir.statements import (
    Allocate,
    Assign,
    Check,
    Compound,
    HostCall,
    If,
    Let,
    Loop,
    Statement,
    assignments,
    buffers_of,
    in_loops,
    moved,
    read_by,
    transform,
    walk,
    written_by,
)
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.kernels.fusion import fuse
from tilewright.passes.kernels.planning import Planner
from tilewright.passes.kernels.tiling import to_kernel
from tilewright.passes.stages import access, paths
from tilewright.passes.stages.absorbing import absorbed
from tilewright.passes.stages.allocation import is_unbounded, private_to, touches
from tilewright.passes.stages.independence import is_parallel

# A kernel is worth sharing among cores at each run of a loop from this many times the price of doing so.
WORTH_SHARING = 5
STATEMENT_CYCLES = 4
# A parallel loop over stages this small gains more from running its trips along the vectors.
LARGEST_ABSORBED = 16


class KernelFormer:
    def __init__(self, program: Iterable[Statement]) -> None:
        self._touches = touches(program)

    def form(self, body: Iterable[Statement], planner: Planner) -> Iterator[Statement]:
        stages: list[Assign] = []
        for statement in (part for whole in body for part in self._absorbed(whole, planner)):
            if isinstance(statement, Assign):
                stages.append(statement)
                continue
            # What doesn't need the stages so far goes ahead of them, and lets them fuse with later ones.
            touched = buffers_of(stages) if isinstance(statement, Allocate) else written_by(stages)
            is_barrier = isinstance(statement, Compound | HostCall)
            if is_barrier or not set(touched).isdisjoint(buffers_of([statement])):
                yield from self._fused(stages, planner)
                stages = []
            if isinstance(statement, Loop) and not _stays_in_control(statement, planner):
                yield from self._loop(statement, planner)
            else:
                yield self._form_inside(statement, planner)
        yield from self._fused(stages, planner)

    def _private(self, statements: Iterable[Statement]) -> set[Buffer]:
        return private_to(statements, self._touches)

    def _fused(self, stages: list[Assign], planner: Planner) -> Iterator[Statement]:
        for overrides, run in itertools.groupby(stages, lambda stage: overrides_at(stage.location)):
            yield from self._kernels(list(run), planner.within(overrides))

    def _kernels(self, stages: list[Assign], planner: Planner) -> Iterator[Statement]:
        private = self._private(stages)
        for plan in fuse([part for stage in stages for part in planner.parts(stage)], private, planner):
            steps, finishing = to_kernel(plan, planner.machine)
            for step in (*steps, *self._fused(finishing, planner)):
                yield step.replace(plans=(plan.name,)) if isinstance(step, Kernel) else step

    def _absorbed(self, loop: Statement, planner: Planner) -> list[Statement]:
        """A parallel loop of small stages becomes one more axis of each."""
        if not isinstance(loop, Loop) or _stays_in_control(loop, planner):
            return [loop]
        stages = [part for statement in loop.body for part in self._absorbed(statement, planner)]
        sums = (stage for stage in assignments(stages) if stage.kind != "map")
        is_small = all(s.kind == "reduce" and access.points(s.variables) <= LARGEST_ABSORBED for s in sums)
        if not is_small or self._private(stages):
            return [loop]
        return [loop] if (widened := absorbed(loop, stages, set())) is None else [*widened]

    def _loop(self, loop: Loop, planner: Planner) -> list[Statement]:
        machine, private = planner.machine, self._private(loop.body)
        one_core = dataclasses.replace(planner, machine=dataclasses.replace(machine, cores=1))
        grid, body = self._parallel_nest(loop) if machine.cores > 1 else ((), ())
        parallel = [self._task(grid, list(self.form(body, one_core)), private)] if grid else []
        if parallel and planner.fills_machine(access.points(grid)):
            return [*parallel]
        formed = [self._form_inside(part, planner) for part in paths.peeled(loop)]
        kernels = [statement for statement in walk(formed) if isinstance(statement, Kernel)]
        if machine.cores > 1 and any(
            k.grid and k.cycles > WORTH_SHARING * machine.dispatch_cycles for k in kernels
        ):
            elapsed = functools.partial(_elapsed, machine)
            return [*parallel] if parallel and elapsed(*parallel) < _cycles(formed, elapsed) else formed
        # Only the control program can move memory that outlives a task.
        if any(
            isinstance(s, Allocate) and is_unbounded(s.buffer) and s.buffer not in private
            for s in walk(formed)
        ):
            return formed
        if parallel:
            return [*parallel]
        if machine.cores > 1 and any(kernel.grid for kernel in kernels):
            formed = [self._form_inside(part, one_core) for part in paths.peeled(loop)]
        return [self._task((), paths.unrolled(loop) or formed, private)]

    def _form_inside(self, statement: Statement, planner: Planner) -> Statement:
        if isinstance(statement, Compound):
            return statement.replace(body=tuple(self.form(statement.body, planner)))
        return statement

    def _parallel_nest(self, loop: Loop) -> tuple[tuple[Var, ...], tuple[Statement, ...]]:
        """The counters of the loop and of those right inside it, while they are parallel; and their body."""
        if not loop.body or not is_parallel(loop, self._private(loop.body)):
            return (), (loop,)
        *ahead, last = loop.body
        if isinstance(last, Loop) and _can_sink(ahead, last) and loop.variable not in sym.free(last.stop):
            grid, body = self._parallel_nest(last)
            return (loop.variable, *grid), (*ahead, *body)
        return (loop.variable,), loop.body

    def _task(self, grid: tuple[Var, ...], body: Sequence[Statement], private: set[Buffer]) -> Kernel:
        """One kernel whose tiles each run `body`, with the kernels in it as plain loops."""
        kernels = [statement for statement in walk(body) if isinstance(statement, Kernel)]
        lanes = frozenset().union(*(kernel.lanes for kernel in kernels))
        plans = tuple(dict.fromkeys(name for kernel in kernels for name in kernel.plans))
        flat = transform(body, lambda s: in_loops(s.grid, s.body) if isinstance(s, Kernel) else [s])
        # The partial results of a split reduction are new, and so private too.
        own = [
            b for b in buffers_of(flat) if b in private or (b.space == "workspace" and b not in self._touches)
        ]
        locals = {b: Buffer(b.name, "local", b.dtype, b.shape, b.strides, packed=b.packed) for b in own}
        return Kernel(grid, moved(flat, locals), access.points(grid) * _cycles(body), lanes, plans)


def _stays_in_control(loop: Loop, planner: Planner) -> bool:
    return bool(transfers_in(loop.body)) or planner.stays_in_control(loop)


def _can_sink(ahead: list[Statement], loop: Loop) -> bool:
    """Whether the statements ahead of a loop can as well start each of its runs."""
    # A check must run even if the loop doesn't.
    kinds = (Let, Check) if sym.at_most(1, loop.stop) else (Let,)
    bound = {variable for statement in ahead for variable in statement.binds}
    unaffected = read_by(ahead).isdisjoint(written_by([loop])) and bound.isdisjoint(sym.free(loop.stop))
    return unaffected and all(isinstance(statement, kinds) for statement in ahead)


def _elapsed(machine: Machine, kernel: Kernel) -> float:
    return machine.dispatch_cycles + kernel.cycles / min(machine.cores, access.points(kernel.grid))


def _cycles(body: Iterable[Statement], of_kernel: Callable[[Kernel], float] = lambda k: k.cycles) -> float:
    total = 0.0
    for statement in body:
        match statement:
            case Kernel():
                total += of_kernel(statement)
            case Loop(_, start, stop, inside, proceed):
                total += min(
                    sym.typical(stop - start), sym.UNKNOWN_SIZE if proceed else sym.LARGEST_SIZE
                ) * _cycles(inside, of_kernel)
            case If(_, inside):
                total += _cycles(inside, of_kernel)
            case _:
                total += STATEMENT_CYCLES + ex.cost(statement.values)
    return total

"""The control program as the host runs it.

The host follows the control flow that depends only on sizes. What depends on data goes into kernels, and
the host reads a value back only for memory that it can't reserve without, or to steer collectives.
"""

from collections.abc import Iterable, Iterator, Sequence

from tilewright.cuda.codegen import host_values
from tilewright.cuda.codegen.kernels import may_fail
from tilewright.cuda.codegen.launches import Launches
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Finish, Start, transfers_in
from tilewright.ir.dtypes import I64
from tilewright.ir.levels import Call, Wave, allocated_by, buffers_in
from tilewright.ir.statements import Allocate, Check, Compound, If, Let, Loop, Statement, free_variables
from tilewright.ir.symbolic import Int, Var

# A loop with more launches than this runs on the device, as one.
MOST_LAUNCHES_IN_A_LOOP = 512


def _flat(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield from (launch.call for launch in statement.body) if isinstance(statement, Wave) else [statement]


class Host:
    """`dynamic` has the buffers that the program allocates, with the bytes to reserve for them."""

    def __init__(self, launches: Launches, dynamic: dict[Buffer, Int | None]) -> None:
        self._launches, self._dynamic = launches, dynamic
        self._writer, self._integer = launches.writer, launches.integer
        self.starts: dict[Buffer, Start] = {}  # By target.

    def write(self, statements: Sequence[Statement]) -> None:
        """Memory is taken just before the first statement that needs it, and given back after the last."""
        body = list(_flat(statements))
        uses = [(b, step) for step, s in enumerate(body) for b in buffers_in([s]) if b in self._dynamic]
        first, last = dict(reversed(uses)), dict(uses)
        for step, statement in enumerate(body):
            own = [buffer for buffer in buffers_in([statement]) if buffer in first]
            for buffer in own:
                if first[buffer] == step and (nbytes := self._dynamic[buffer]) is not None:
                    self._allocate(buffer, nbytes)
            self._statement(statement)
            for buffer in own:
                if last[buffer] == step and buffer.space != "result":
                    self._launches.flush()
                    self._free(buffer)
        self._launches.flush()

    def _allocate(self, buffer: Buffer, nbytes: Int) -> None:
        self._writer.code(f"{self._launches.addresses[buffer]} = gpu.allocate({self._integer(nbytes)})")

    def _free(self, buffer: Buffer) -> None:
        self._writer.line(f"gpu.free({self._launches.addresses[buffer]})")

    def _knows(self, variables: Iterable[Var]) -> bool:
        return all(map(self._launches.is_known, variables))

    def _is_computable(self, statement: Statement) -> bool:
        alone = statement.replace(body=()) if isinstance(statement, Compound) else statement
        return all(map(host_values.is_simple, alone.values)) and self._knows(free_variables([alone]))

    def _needs_host(self, statement: Statement) -> bool:
        """Whether it asks for memory whose size must be read first, or has a collective."""
        if transfers_in([statement]):
            return True
        is_reserved = all(self._dynamic[buffer] is not None for buffer in allocated_by([statement]))
        return not (is_reserved and self._knows(self._launches.scratch_variables([statement])))

    def _statement(self, statement: Statement) -> None:
        writer = self._writer
        match statement:
            case Call():
                self._launches.call(statement)
            case Start():
                self._start(statement)
            case Finish(target=target):
                self._launches.flush()
                writer.line(f"gpu.collectives.finish({list(self.starts).index(target)})")
            case Allocate(buffer, size):
                if self._dynamic[buffer] is None:
                    self._launches.fetch(sym.free(size))
                    self._free(buffer)
                    self._allocate(buffer, size * buffer.dtype.itemsize)
            case Let(variable, value) if self._is_computable(statement):
                writer.known[variable] = writer.define(
                    variable.name, host_values.spelled(value, self._integer)
                )
            case Check(valid, failure) if self._is_computable(statement):
                with writer.block(f"if not {host_values.spelled(valid, self._integer)}"):
                    writer.line(f"gpu.fail({self._launches.number_of(failure)})")
            case If(condition) if self._is_computable(statement) or self._needs_host(statement):
                with writer.block(f"if {self._test(condition)}"):
                    self._body(statement.body)
            case Loop() if self._is_short(statement) or self._needs_host(statement):
                self._loop(statement)
            case _:
                self._launches.pending.append(statement)

    def _start(self, start: Start) -> None:
        launches = self._launches
        launches.fetch(free_variables([start]))
        if launches.can_fail:  # Other ranks must not be sent what a failed call has left undone.
            self._writer.line("gpu.read(state, 0)")
        buffers = (launches.addresses[buffer] for buffer in (start.source, start.target))
        arguments = ", ".join([str(len(self.starts)), *buffers, *map(self._integer, start.counts)])
        self._writer.line(f"gpu.collectives.start({arguments})  # {start.exchange.kind}")
        self.starts[start.target] = start

    def _loop(self, loop: Loop) -> None:
        self._launches.fetch(sym.free(loop.start) | sym.free(loop.stop))
        self._launches.can_fail |= may_fail(loop.body)
        writer, name = self._writer, self._writer.name(loop.variable.name)
        with writer.block(f"for {name} in range({', '.join(map(self._integer, loop.integers))})"):
            writer.known[loop.variable] = name
            if loop.proceed is not None:
                with writer.block(f"if not {self._test(loop.proceed)}"):
                    writer.line("break")
            self._body(loop.body)

    def _is_short(self, loop: Loop) -> bool:
        def launches(statement: Statement) -> int:
            trips = (
                max(1, sym.typical(statement.stop - statement.start)) if isinstance(statement, Loop) else 1
            )
            return trips * sum(map(launches, statement.body)) if isinstance(statement, Compound) else 1

        return (
            self._is_computable(loop) and loop.proceed is None and launches(loop) <= MOST_LAUNCHES_IN_A_LOOP
        )

    def _body(self, body: Sequence[Statement]) -> None:
        for statement in _flat(body):
            self._statement(statement)
        self._launches.flush()

    def _test(self, condition: ex.Expr) -> str:
        holds = Let(Var("holds", 2), ex.cast(condition, I64))
        if self._is_computable(If(condition, ())):
            self._launches.flush()
            return host_values.spelled(condition, self._integer)
        self._launches.pending.append(holds)
        self._launches.fetch([holds.variable])
        return self._integer(holds.variable)

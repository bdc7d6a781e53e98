"""A program's whole source: the kernels, and the function `launch` that starts them.

The host follows the control flow that depends only on sizes. What depends on data goes into kernels, and
the host reads a value back only for memory that it can't reserve without.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tilewright.cuda.codegen import host_values, reservations
from tilewright.cuda.codegen.kernels import (
    MOST_PROGRAMS,
    Argument,
    Descriptor,
    Entry,
    KernelWriter,
    Scratch,
    Surroundings,
    may_fail,
)
from tilewright.cuda.codegen.placement import place
from tilewright.cuda.codegen.writer import Writer, library
from tilewright.cuda.machines import capability
from tilewright.cuda.sizes import ceiling
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I64
from tilewright.ir.levels import Call, TaskGraph, Wave, buffers_in, calls_in
from tilewright.ir.statements import (
    Allocate,
    Check,
    Compound,
    If,
    Let,
    Loop,
    Statement,
    free_variables,
    walk,
    written_by,
)
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine

HEADER = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice"
# A loop with more launches than this runs on the device, as one.
MOST_LAUNCHES_IN_A_LOOP = 512
# Programs for each core, where they loop over tiles.
PROGRAMS_PER_CORE = 8
FIRST_WITH_COPY_ENGINE = 90
FIRST_SLOT = 2


@dataclass
class Module:
    """`launch(gpu, state, report, *buffers, *sizes)` gives the addresses of late results, and reported sizes.

    The host `waits` if it reads from the device on the way. Kernels number `failures` from 1.
    """

    text: str
    entries: list[Entry]
    buffers: list[Buffer]
    written: set[Buffer]
    failures: list[ex.Failure]
    state_words: int
    can_fail: bool
    waits: bool


def write_module(graph: TaskGraph, machine: Machine, is_fast: bool, is_aligned: bool = True) -> Module:
    """The copy engine is used only if all arguments are aligned."""
    has_copy_engine = is_aligned and capability(machine) >= FIRST_WITH_COPY_ENGINE
    return _Host(graph, machine, is_fast, has_copy_engine).module()


def _flat(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield from (launch.call for launch in statement.body) if isinstance(statement, Wave) else [statement]


class _Host:
    def __init__(self, graph: TaskGraph, machine: Machine, is_fast: bool, has_copy_engine: bool) -> None:
        self._graph, self._machine, self._options = graph, machine, (is_fast, has_copy_engine)
        self._writer, self._placed = Writer(), functools.cache(lambda block: place(block.body))
        self._dynamic = reservations.reservations(graph.body, set(graph.signature.sizes).__contains__)
        self._addresses: dict[Buffer, str] = {}
        self._entries: dict[object, tuple[Entry, tuple[Buffer, ...]]] = {}
        self._failures: dict[ex.Failure, int] = {}
        self._slots: dict[Var, int] = {}
        self._pending: list[Statement] = []  # For the next kernel.
        self._can_fail = self._waits = False

    def module(self) -> Module:
        graph, writer, signature = self._graph, self._writer, self._graph.signature
        constants = (buffer for buffer in buffers_in(graph.body) if buffer.space == "constant")
        late = [
            b for b in signature.results if b in self._dynamic or not sym.free(b.span) <= {*signature.sizes}
        ]
        buffers = [*signature.arguments, *(b for b in signature.results if b not in late), *constants]
        for buffer in dict.fromkeys((*buffers, *late, *self._dynamic)):
            self._addresses[buffer] = (
                writer.name(buffer.name) if buffer in buffers else writer.define(buffer.name, "0")
            )
        writer.known.update({size: writer.name(size.name) for size in signature.sizes})
        parameters = [*map(self._addresses.get, buffers), *map(writer.known.get, signature.sizes)]
        if graph.workspace_bytes:
            writer.line(f"workspace = gpu.allocate({graph.workspace_bytes})")
        self._addresses |= {
            b: f"workspace + {at}" if graph.workspace_bytes else "0" for b, at in graph.workspace
        }
        self._outermost(list(_flat(graph.body)))
        self._fetch(signature.reported)
        results, reported = map(self._addresses.get, late), map(writer.known.get, signature.reported)
        writer.line(f"return [{', '.join(map(str, results))}], [{', '.join(map(str, reported))}]")

        entries = [entry for entry, _ in self._entries.values()]
        has_state = any("state" in entry.arguments for entry in entries)
        header = f"def launch({', '.join(['gpu', 'state', 'report', *map(str, parameters)])}):"
        launch = "\n".join([header, *["    gpu.clear(state, 16)"] * has_state, *writer.lines])
        kernels = [entry.text for entry in entries]
        text = "\n\n\n".join([HEADER, *_helpers(kernels), *kernels, launch]) + "\n"
        words = (FIRST_SLOT + len(self._slots)) * has_state
        calls = calls_in(graph.body)
        written = {
            c.arguments[c.block.parameters.index(b)]
            for c in calls
            for b in written_by(c.block.body)
            if b.space != "local"
        }
        return Module(
            text, entries, buffers, written, list(self._failures), words, self._can_fail, self._waits
        )

    def _outermost(self, body: list[Statement]) -> None:
        """Memory is taken just before the first statement that needs it, and given back after the last."""
        uses = [(b, step) for step, s in enumerate(body) for b in buffers_in([s]) if b in self._dynamic]
        first, last = dict(reversed(uses)), dict(uses)
        for step, statement in enumerate(body):
            own = [buffer for buffer in buffers_in([statement]) if buffer in first]
            for buffer in own:
                if first[buffer] == step and (size := self._dynamic[buffer]) is not None:
                    self._writer.code(f"{self._addresses[buffer]} = gpu.allocate({self._integer(size)})")
            self._statement(statement)
            for buffer in own:
                if last[buffer] == step and buffer.space != "result":
                    self._flush()
                    self._writer.line(f"gpu.free({self._addresses[buffer]})")
        self._flush()

    def _is_known(self, variable: Var) -> bool:
        return variable in self._writer.known

    def _integer(self, value: Int) -> str:
        return sym.text(value, lambda atom: self._writer.known[atom])

    def _is_computable(self, statement: Statement) -> bool:
        variables = free_variables(
            [statement.replace(body=()) if isinstance(statement, Compound) else statement]
        )
        return all(map(host_values.is_simple, statement.values)) and all(map(self._is_known, variables))

    def _number_of(self, failure: ex.Failure) -> int:
        return self._failures.setdefault(failure, len(self._failures) + 1)

    def _scratch_of(self, call: Call) -> list[Scratch]:
        return reservations.scratch(call, self._placed(call.block), self._is_known)

    def _needs_host(self, statement: Statement) -> bool:
        """Whether it asks for memory whose size must be read first."""
        allocations = (s.buffer for s in walk([statement]) if isinstance(s, Allocate))
        sizes = (scratch.size for call in calls_in([statement]) for scratch in self._scratch_of(call))
        return any(self._dynamic[b] is None for b in allocations) or not all(
            self._is_known(variable) for size in sizes for variable in sym.free(size)
        )

    def _statement(self, statement: Statement) -> None:
        writer = self._writer
        match statement:
            case Call():
                self._call(statement)
            case Allocate(buffer, size):
                if self._dynamic[buffer] is None:
                    self._fetch(sym.free(size))
                    name, nbytes = self._addresses[buffer], self._integer(size * buffer.dtype.itemsize)
                    writer.line(f"gpu.free({name})")
                    writer.code(f"{name} = gpu.allocate({nbytes})")
            case Let(variable, value) if self._is_computable(statement):
                writer.known[variable] = writer.define(
                    variable.name, host_values.spelled(value, self._integer)
                )
            case Check(valid, failure) if self._is_computable(statement):
                with writer.block(f"if not {host_values.spelled(valid, self._integer)}"):
                    writer.line(f"gpu.fail({self._number_of(failure)})")
            case If(condition) if self._is_computable(statement) or self._needs_host(statement):
                with writer.block(f"if {self._test(condition)}"):
                    self._body(statement.body)
            case Loop(variable, start, stop, body, proceed) if self._is_short(statement) or self._needs_host(
                statement
            ):
                self._fetch(sym.free(start) | sym.free(stop))
                self._can_fail |= may_fail(body)
                name = writer.name(variable.name)
                with writer.block(f"for {name} in range({self._integer(start)}, {self._integer(stop)})"):
                    writer.known[variable] = name
                    if proceed is not None:
                        with writer.block(f"if not {self._test(proceed)}"):
                            writer.line("break")
                    self._body(body)
            case _:
                self._pending.append(statement)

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
        self._flush()

    def _test(self, condition: ex.Expr) -> str:
        holds = Let(Var("holds", 2), ex.cast(condition, I64))
        if self._is_computable(If(condition, ())):
            self._flush()
            return host_values.spelled(condition, self._integer)
        self._pending.append(holds)
        self._fetch([holds.variable])
        return self._integer(holds.variable)

    def _fetch(self, variables: Sequence[Var] | frozenset[Var]) -> None:
        self._flush()
        for variable in sorted(variables, key=lambda variable: variable.order):
            if not self._is_known(variable):
                value = f"gpu.read(state, {self._slots[variable]})"
                self._writer.known[variable], self._waits = self._writer.define(variable.name, value), True

    def _flush(self) -> None:
        statements, self._pending = self._pending, []
        for statement in statements:
            if isinstance(statement, Let):
                self._slots.setdefault(statement.variable, FIRST_SLOT + len(self._slots))
        if statements:
            entry = self._kernel("control", statements).steered()
            self._entries[entry] = entry, ()
            self._launch(
                entry, str(PROGRAMS_PER_CORE * self._machine.cores) if entry.cooperative else "1", {}
            )
            self._can_fail |= may_fail(statements)

    def _call(self, call: Call) -> None:
        self._flush()
        self._fetch(frozenset().union(*(sym.free(scratch.size) for scratch in self._scratch_of(call))))
        known = tuple(map(self._is_known, free_variables([call])))
        tiles = ceiling(call.tiles, self._is_known)
        loops = tiles != call.tiles or bool(self._scratch_of(call))
        repeats = tuple((call.arguments.index(buffer), buffer.by_value) for buffer in call.arguments)
        if (key := (call.block, call.scalars, known, repeats, self._can_fail)) not in self._entries:
            writer = self._kernel("block", [call])
            self._entries[key] = writer.steered() if loops else writer.one_tile_each(call), call.arguments
        entry, first_arguments = self._entries[key]
        renamed = dict(zip(first_arguments, call.arguments, strict=True))
        if "first" in entry.arguments:
            first, count = self._writer.name("first"), self._integer(tiles)
            with self._writer.block(f"for {first} in range(0, {count}, {MOST_PROGRAMS})"):
                self._launch(entry, f"min({count} - {first}, {MOST_PROGRAMS})", renamed, first)
        else:
            most = PROGRAMS_PER_CORE * self._machine.cores
            self._launch(entry, self._integer(sym.minimum(tiles, most) if loops else tiles), renamed)
        self._can_fail |= may_fail([call])

    def _kernel(self, kind: str, statements: list[Statement]) -> KernelWriter:
        sizes = (scratch.size for call in calls_in(statements) for scratch in self._scratch_of(call))
        needs = {*free_variables(statements)}.union(*map(sym.free, sizes))
        outside = Surroundings(
            *(self._number_of, self._placed, self._scratch_of, self._slots, self._is_known, self._can_fail),
            *self._options,
            self._machine.nearest.size,
        )
        name = self._writer.name(f"{kind}_{len(self._entries)}")
        return KernelWriter(name, statements, outside, sorted(needs, key=lambda variable: variable.order))

    def _launch(self, entry: Entry, programs: str, renamed: dict[Buffer, Buffer], first: str = "") -> None:
        writer, temporaries = self._writer, []

        def spelled(argument: Argument) -> str:
            match argument:
                case Buffer():
                    return self._addresses[renamed.get(argument, argument)]
                case Var():
                    return self._integer(argument)
                case Descriptor(buffer, dimensions, box):
                    shape, strides = ([part[d] for d in dimensions] for part in (buffer.shape, buffer.layout))
                    layout = f"{buffer.dtype.name!r}, {shape}, {strides}, {[*box]}"
                    return f"gpu.describe({spelled(buffer)}, {layout})"
                case Scratch(buffer, size):
                    nbytes = f"({programs}) * ({self._integer(size * buffer.dtype.itemsize)})"
                    temporaries.append(writer.define(buffer.name, f"gpu.allocate({nbytes})"))
                    return temporaries[-1]
            return first if argument == "first" else argument

        writer.code(f"gpu.launch({', '.join([entry.name, programs, *map(spelled, entry.arguments)])})")
        for name in temporaries:
            writer.line(f"gpu.free({name})")


def _helpers(kernels: list[str]) -> list[str]:
    """The library's functions that the kernels use, directly or not."""
    used: list[str] = []
    pending = list(kernels)
    for text in pending:
        found = [
            name for name in re.findall(r"(?<![.\w])\w+", text) if name in library() and name not in used
        ]
        used += dict.fromkeys(found)
        pending += (library()[name] for name in dict.fromkeys(found))
    return [f"@triton.jit\n{text}" for name, text in library().items() if name in used]

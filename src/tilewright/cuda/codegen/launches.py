"""Writes the lines of `launch` that start kernels, and read back what they found."""

import functools
from collections.abc import Sequence

from tilewright.cuda.codegen import reservations
from tilewright.cuda.codegen.entries import MOST_PROGRAMS, Argument, Descriptor, Entry, Scratch
from tilewright.cuda.codegen.kernels import KernelWriter, Surroundings, may_fail
from tilewright.cuda.codegen.placement import place
from tilewright.cuda.codegen.writer import Writer
from tilewright.cuda.sizes import ceiling
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Call, calls_in
from tilewright.ir.statements import Let, Statement, free_variables
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine

# Programs for each core, where they loop over tiles.
PROGRAMS_PER_CORE = 8
FIRST_SLOT = 2


class Launches:
    """`writer.known` names the variables whose values the host has. The others are in `slots` of the state.

    Statements that are `pending` go into the next control kernel. `sites` has the calls behind each line that
    starts a kernel. Where it `is_timed`, each such line gives its number.
    """

    def __init__(self, machine: Machine, is_fast: bool, has_copy_engine: bool, is_timed: bool) -> None:
        self._is_timed, self.sites = is_timed, list[tuple[Call, ...]]()
        self._machine, self._options = machine, (is_fast, has_copy_engine)
        self._most_programs = PROGRAMS_PER_CORE * machine.cores
        self._placed = functools.cache(lambda block: place(block.body))
        self._entries: dict[object, tuple[Entry, tuple[Buffer, ...]]] = {}
        self.writer = Writer()
        self.addresses: dict[Buffer, str] = {}
        self.failures: dict[ex.Failure, int] = {}
        self.slots: dict[Var, int] = {}
        self.pending: list[Statement] = []
        self.can_fail = self.waits = False

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry, _ in self._entries.values()]

    def is_known(self, variable: Var) -> bool:
        return variable in self.writer.known

    def integer(self, value: Int) -> str:
        return sym.text(value, lambda atom: self.writer.known[atom])

    def number_of(self, failure: ex.Failure) -> int:
        return self.failures.setdefault(failure, len(self.failures) + 1)

    def scratch_of(self, call: Call) -> list[Scratch]:
        return reservations.scratch(call, self._placed(call.block), self.is_known)

    def scratch_variables(self, statements: Sequence[Statement]) -> frozenset[Var]:
        """Those that the host needs in order to reserve the statements' scratch."""
        sizes = (scratch.size for call in calls_in(statements) for scratch in self.scratch_of(call))
        return frozenset().union(*map(sym.free, sizes))

    def fetch(self, variables: Sequence[Var] | frozenset[Var]) -> None:
        self.flush()
        for variable in sorted(variables, key=lambda variable: variable.order):
            if not self.is_known(variable):
                value = f"gpu.read(state, {self.slots[variable]})"
                self.writer.known[variable], self.waits = self.writer.define(variable.name, value), True

    def flush(self) -> None:
        statements, self.pending = self.pending, []
        for statement in statements:
            if isinstance(statement, Let):
                self.slots.setdefault(statement.variable, FIRST_SLOT + len(self.slots))
        if statements:
            entry = self._kernel("control", statements).steered()
            self._entries[entry] = entry, ()
            self.sites.append(tuple(calls_in(statements)))
            self._launch(entry, str(self._most_programs) if entry.cooperative else "1", {})
            self.can_fail |= may_fail(statements)

    def call(self, call: Call) -> None:
        self.flush()
        self.fetch(self.scratch_variables([call]))
        known = tuple(map(self.is_known, free_variables([call])))
        tiles = ceiling(call.tiles, self.is_known)
        loops = tiles != call.tiles or bool(self.scratch_of(call))
        repeats = tuple((call.arguments.index(buffer), buffer.by_value) for buffer in call.arguments)
        key = call.block, call.scalars, known, repeats, self.can_fail, *self.scratch_of(call)
        if key not in self._entries:
            writer = self._kernel("block", [call])
            self._entries[key] = writer.steered() if loops else writer.one_tile_each(call), call.arguments
        entry, first_arguments = self._entries[key]
        renamed = dict(zip(first_arguments, call.arguments, strict=True))
        self.sites.append((call,))
        if "first" in entry.arguments:
            first, count = self.writer.name("first"), self.integer(tiles)
            with self.writer.block(f"for {first} in range(0, {count}, {MOST_PROGRAMS})"):
                self._launch(entry, f"min({count} - {first}, {MOST_PROGRAMS})", renamed, first)
        else:
            programs = sym.minimum(tiles, self._most_programs) if loops else tiles
            self._launch(entry, self.integer(programs), renamed)
        self.can_fail |= may_fail([call])

    def _kernel(self, kind: str, statements: list[Statement]) -> KernelWriter:
        needs = self.scratch_variables(statements).union(free_variables(statements))
        outside = Surroundings(
            *(self.number_of, self._placed, self.scratch_of, self.slots, self.is_known, self.can_fail),
            *self._options,
            self._machine.nearest.size,
        )
        name = self.writer.name(f"{kind}_{len(self._entries)}")
        return KernelWriter(name, statements, outside, sorted(needs, key=lambda variable: variable.order))

    def _launch(self, entry: Entry, programs: str, renamed: dict[Buffer, Buffer], first: str = "") -> None:
        writer, temporaries = self.writer, []

        def spelled(argument: Argument) -> str:
            match argument:
                case Buffer():
                    return self.addresses[renamed.get(argument, argument)]
                case Var():
                    return self.integer(argument)
                case Descriptor(buffer, dimensions, box):
                    shape, strides = ([part[d] for d in dimensions] for part in (buffer.shape, buffer.layout))
                    layout = f"{buffer.dtype.name!r}, {shape}, {strides}, {[*box]}"
                    return f"gpu.describe({spelled(buffer)}, {layout})"
                case Scratch(buffer, size, owners):
                    count = self.integer(sym.minimum(owners, self._most_programs))
                    nbytes = f"({count}) * ({self.integer(size * buffer.dtype.itemsize)})"
                    temporaries.append(writer.define(buffer.name, f"gpu.allocate({nbytes})"))
                    return temporaries[-1]
            return first if argument == "first" else argument

        gpu = f"gpu.at({len(self.sites) - 1})" if self._is_timed else "gpu"
        writer.code(f"{gpu}.launch({', '.join([entry.name, programs, *map(spelled, entry.arguments)])})")
        for name in temporaries:
            writer.line(f"gpu.free({name})")

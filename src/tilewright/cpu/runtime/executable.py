"""A task graph and its blocks, loaded and ready to call."""

import builtins
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.cpu import machines
from tilewright.cpu.cache import cached_object
from tilewright.cpu.llvm.builder import POINTER, Module
from tilewright.cpu.runtime import linking, pool, sharing
from tilewright.cpu.runtime.linking import Loaded, Routine, Unit
from tilewright.cpu.runtime.sequential import RUN_IN_ORDER, caller
from tilewright.cpu.runtime.tables import Entry, Tables
from tilewright.cpu.runtime.threads import thread_count
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I64
from tilewright.ir.expressions import Failure
from tilewright.ir.levels import Block, TaskGraph
from tilewright.machine import Machine

# Shorter work keeps the GIL: getting it back from another thread could take far longer than the work.
GIL_RELEASE_CYCLES = 100_000
COMMON_ARITIES = range(1, 9)


@dataclass(frozen=True)
class BlockCode:
    """A block's own unit and then the routines that it calls, and the failures that its status numbers."""

    units: Sequence[Unit]
    failures: Sequence[Failure]


class Executable:
    """`int64 main(void **frame)` is at `address` for as long as this object lives.

    The frame holds the data pointers of the arguments, then of the results, and last the workspace:
    `workspace_bytes` of any contents, aligned to 64 and private to the call. Main returns 0, or k to
    raise `errors[k - 1]`.
    """

    def __init__(self, graph: TaskGraph, blocks: Mapping[Block, BlockCode], machine: Machine) -> None:
        threads = min(thread_count(), _width(graph))
        self.releases_gil = graph.cycles >= GIL_RELEASE_CYCLES
        self.errors: list[tuple[type[Exception], str]] = []
        self._code: list[Loaded] = []
        runtime, entries = _runtime(), {}
        for block, code in blocks.items():
            call = linking.load(caller(len(block.parameters)), machines.host())
            loaded = linking.load_all(code.units, machine)[0]
            entries[block] = Entry(call.address, loaded.address, len(self.errors))
            self._code += call, loaded
            self.errors += [(getattr(builtins, failure.error), str(failure)) for failure in code.failures]
        self._tables = Tables(graph, entries, threads)
        self.workspace_bytes = self._tables.workspace_bytes
        run = runtime.run_on_pool if threads > 1 else runtime.run_in_order
        self._main = Loaded("main", runtime.mains[run.name], [run], {"program": self._tables.address})
        self.address = self._main.address


def control_units(graph: TaskGraph, machine: Machine) -> list[Unit]:
    """The code that leads from `main` to the graph's blocks."""
    arities = sorted({len(launch.call.block.parameters) for launch in graph.launches})
    shared = [pool.run_on_pool(machine), sharing.take_part(machine)] if graph.parallel else []
    runners = [*shared, RUN_IN_ORDER]
    return [_main(runners[0].name), *runners, *map(caller, arities)]


def _width(graph: TaskGraph) -> int:
    """The most threads that have a use."""
    return max((sym.static(launch.task.size) for launch in graph.launches if graph.parallel), default=1)


def _main(runner: str) -> Routine:
    """All programs have this code. Only the tables that the linker supplies as `program` differ."""

    def define(module: Module, name: str) -> None:
        with module.function(name, I64, POINTER) as code:
            code.ret(code.call(runner, I64, code.address_of("program"), *code.arguments))

    return Routine("main", define)


class _Runtime:
    """The code that programs share. It is built in one go, and stays loaded."""

    def __init__(self) -> None:
        host = machines.host()
        self.run_in_order, self.run_on_pool = linking.load(RUN_IN_ORDER, host), pool.load()
        self.callers = [linking.load(caller(arity), host) for arity in COMMON_ARITIES]
        self.mains = {
            run.name: cached_object(f"main calls {run.name}", host, _main(run.name).write)
            for run in (self.run_in_order, self.run_on_pool)
        }


_runtime = functools.cache(_Runtime)

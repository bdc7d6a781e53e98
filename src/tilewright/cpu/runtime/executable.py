"""A task graph and its blocks, loaded and ready to call."""

import builtins
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.cpu import machines, services
from tilewright.cpu.cache import cached_object
from tilewright.cpu.llvm.builder import POINTER, Module
from tilewright.cpu.routines.unit import Unit, routine
from tilewright.cpu.runtime import linking, pool, sharing
from tilewright.cpu.runtime.control import Control, is_one_wave
from tilewright.cpu.runtime.linking import Loaded
from tilewright.cpu.runtime.sequential import RUN_WAVE, caller
from tilewright.cpu.runtime.tables import Entry, Tables
from tilewright.cpu.runtime.threads import thread_count
from tilewright.cpu.runtime.timing import Log
from tilewright.cpu.services.watching import Watch
from tilewright.ir.dtypes import I64
from tilewright.ir.expressions import Failure
from tilewright.ir.levels import Block, TaskGraph
from tilewright.machine import Machine

COMMON_ARITIES = range(1, 9)


@dataclass(frozen=True)
class BlockCode:
    """A block's own unit and then the routines that it calls, and the failures that its status numbers."""

    units: Sequence[Unit]
    failures: Sequence[Failure]


class Executable:
    """`int64 main(void **frame)` is at `address` for as long as this object lives.

    `frames.Frame` lays out the frame. Its workspace is `workspace_bytes` of any contents, aligned to 64
    and private to the call. Main returns 0, k to raise `errors[k - 1]`, or a negative status from `services`.
    It is called with the GIL, and lets go of it by itself if the work turns out to be long.
    With a `log`, it notes there when each task ran.
    """

    def __init__(
        self, graph: TaskGraph, blocks: Mapping[Block, BlockCode], machine: Machine, log: Log | None = None
    ) -> None:
        runtime, control = _runtime(), None if is_one_wave(graph) else Control(graph, machine)
        failures = list(control.failures if control else ())
        self._code: list[Loaded] = []
        entries = {}
        for block, code in blocks.items():
            call = linking.load(caller(_arity(block)), machines.host())
            own = (unit for unit in code.units if all(unit.name != s.name for s in runtime.services))
            loaded = linking.load_all(own, machine, runtime.services)[0]
            entries[block] = Entry(call.address, loaded.address, len(failures))
            self._code += call, loaded
            failures += code.failures
        self.errors: list[tuple[type[Exception], str]] = [
            (getattr(builtins, f.error), str(f)) for f in failures
        ]
        each = {launch: entries[launch.call.block] for launch in graph.launches}
        if log is not None:
            each = {launch: log.entry(number, entry) for number, (launch, entry) in enumerate(each.items())}
        self._tables = tables = Tables(graph, each, thread_count(), runtime.run_on_pool.address)
        self.workspace_bytes = tables.workspace_bytes
        if control:
            source = control.unit.write()
            compiled = cached_object(str(source), machine, lambda: source)
            run = Loaded(control.unit.name, compiled, [runtime.run_wave, *runtime.services])
            self._host = control.host
            program = tables.table([*tables.waves, *map(tables.constant, control.constants), id(self._host)])
        else:
            run, (program,) = runtime.run_wave, tables.waves
        self._main = Loaded("main", runtime.main, [run], {"program": program, "run": run.address})
        self.address = self._main.address


def control_units(graph: TaskGraph, machine: Machine) -> list[Unit]:
    """The code that leads from `main` to the graph's blocks, and the services."""
    arities = sorted({_arity(launch.call.block) for launch in graph.launches})
    runners = [RUN_WAVE] if is_one_wave(graph) else [Control(graph, machine).unit, RUN_WAVE]
    if any(wave.may_share for wave in graph.waves):
        runners += pool.run_on_pool(machine), sharing.take_part(machine)
    return [_main(runners[0].name), *runners, *map(caller, arities), *services.units(machine)]


def runtime_units(graph: TaskGraph) -> list[Unit]:
    """All that an `Executable` loads for the host, whatever its own machine."""
    host, arities = machines.host(), {*COMMON_ARITIES, *(_arity(each.call.block) for each in graph.launches)}
    shared = _main("run"), RUN_WAVE, pool.run_on_pool(host), sharing.take_part(host)
    return [*shared, *services.units(host), *map(caller, arities)]


def _arity(block: Block) -> int:
    return len(block.parameters) + len(block.scalars)


def _main(runner: str) -> Unit:
    """All programs have this code. Only the `program` and the runner that the linker supplies differ."""

    def define(module: Module, name: str) -> None:
        with module.function(name, I64, POINTER) as code:
            watch = Watch.start(code, is_caller=True)
            status = code.call(runner, I64, code.address_of("program"), *code.arguments, watch.address)
            watch.finish()
            code.ret(status)

    return routine("main", define)


class _Runtime:
    """The code that programs share. It is built in one go, and stays loaded."""

    def __init__(self) -> None:
        host = machines.host()
        self.run_wave, *self.services = linking.load_all([RUN_WAVE, *services.units(host)], host)
        self.run_on_pool = pool.load()
        self.callers = [linking.load(caller(arity), host) for arity in COMMON_ARITIES]
        self.main = cached_object("main", host, _main("run").write)


_runtime = functools.cache(_Runtime)

"""All the object code that a process needs to run a task graph, the launcher's and the runtime's included."""

from tilewright.cpu import cache, machines
from tilewright.cpu.backend import block_code
from tilewright.cpu.launcher.generator import launcher_module
from tilewright.cpu.runtime.control import Control, is_one_wave
from tilewright.cpu.runtime.executable import runtime_units
from tilewright.ir.levels import TaskGraph
from tilewright.machine import Machine


def objects(graph: TaskGraph, machine: Machine) -> dict[str, bytes]:
    """By their names in the cache. With these `cache.supplied`, an `Executable` compiles nothing."""
    host = machines.host()
    with cache.supplied({}) as found:
        cache.cached_object("launcher", host, launcher_module)
        for unit in runtime_units(graph):
            cache.cached_object(unit.name, host, unit.write)
        for unit in (unit for code in block_code(graph, machine).values() for unit in code.units):
            cache.cached_object(unit.name, machine, unit.write)
        if not is_one_wave(graph):
            source = Control(graph, machine).unit.write()
            cache.cached_object(str(source), machine, lambda: source)
    return found

"""The targets by name, and the back end of each machine. A back end is imported when it is first used."""

import pkgutil

from tilewright.backend import Compiled, Tuning
from tilewright.ir.tensor import Graph
from tilewright.machine import Machine

# What gives each target's machine.
TARGETS = {
    "cpu": "tilewright.cpu.machines:host",
    "cuda": "tilewright.cuda.machines:current",
    "ascend-910b": "tilewright.npu.machines:ascend_910b",
    "ascend-950": "tilewright.npu.machines:ascend_950",
}
_BACK_ENDS = {
    "cpu": "tilewright.cpu.backend:CpuCompiled",
    "cuda": "tilewright.cuda.backend:CudaCompiled",
    "npu": "tilewright.npu.backend:NpuCompiled",
}


def machine_of(target: str | Machine) -> Machine:
    return target if isinstance(target, Machine) else pkgutil.resolve_name(TARGETS[target])()


def compile_graph(graph: Graph, machine: Machine, tuning: Tuning) -> Compiled:
    back_end: type[Compiled] = pkgutil.resolve_name(_BACK_ENDS[machine.back_end])
    return back_end(graph, machine, tuning)

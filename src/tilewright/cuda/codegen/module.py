"""A program's whole source: the kernels, and the function `launch` that starts them."""

import re
from dataclasses import dataclass

from tilewright.cuda.codegen import reservations
from tilewright.cuda.codegen.entries import Entry
from tilewright.cuda.codegen.host import Host
from tilewright.cuda.codegen.launches import FIRST_SLOT, Launches
from tilewright.cuda.codegen.writer import library
from tilewright.cuda.machines import capability
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Start
from tilewright.ir.levels import Call, TaskGraph, buffers_in, calls_in
from tilewright.ir.statements import written_by
from tilewright.machine import Machine

HEADER = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice"
FIRST_WITH_COPY_ENGINE = 90


@dataclass
class Module:
    """`launch(gpu, state, report, *buffers, *sizes)` gives the addresses of late results, and reported sizes.

    The host `waits` if it reads from the device on the way. Kernels number `failures` from 1, and
    `launch` numbers the `starts` of collectives from 0.
    `sites` has the calls behind each line that starts a kernel.
    """

    text: str
    entries: list[Entry]
    buffers: list[Buffer]
    written: set[Buffer]
    failures: list[ex.Failure]
    state_words: int
    can_fail: bool
    waits: bool
    starts: list[Start]
    sites: list[tuple[Call, ...]]


def write_module(
    graph: TaskGraph, machine: Machine, is_fast: bool, is_aligned: bool = True, is_timed: bool = False
) -> Module:
    """The copy engine is used only if all arguments are aligned."""
    has_copy_engine = is_aligned and capability(machine) >= FIRST_WITH_COPY_ENGINE
    launches, signature = Launches(machine, is_fast, has_copy_engine, is_timed), graph.signature
    writer, addresses, sizes = launches.writer, launches.addresses, set(signature.sizes)
    dynamic = reservations.reservations(graph.body, sizes.__contains__)
    constants = (buffer for buffer in buffers_in(graph.body) if buffer.space == "constant")
    late = [b for b in signature.results if not all(sym.free(size) <= sizes for size in b.shape)]
    buffers = [*signature.arguments, *(b for b in signature.results if b not in late), *constants]
    for b in dict.fromkeys((*buffers, *late, *dynamic)):
        addresses[b] = writer.name(b.name) if b in buffers else writer.define(b.name, "0")
    writer.known.update({size: writer.name(size.name) for size in signature.sizes})
    parameters = [*(addresses[b] for b in buffers), *map(launches.integer, signature.sizes)]
    if graph.workspace_bytes:
        writer.line(f"workspace = gpu.allocate({graph.workspace_bytes})")
    addresses |= {b: f"workspace + {at}" if graph.workspace_bytes else "0" for b, at in graph.workspace}

    (host := Host(launches, dynamic)).write(graph.body)
    launches.fetch(signature.reported)
    results, reported = (addresses[b] for b in late), map(launches.integer, signature.reported)
    writer.line(f"return [{', '.join(results)}], [{', '.join(reported)}]")

    entries, can_fail = launches.entries, launches.can_fail
    has_state = can_fail or any("state" in entry.arguments for entry in entries)
    header = f"def launch({', '.join(['gpu', 'state', 'report', *parameters])}):"
    launch = "\n".join([header, *["    gpu.clear(state, 16)"] * has_state, *writer.lines])
    kernels = [entry.text for entry in entries]
    text = "\n\n\n".join([HEADER, *_helpers(kernels), *kernels, launch]) + "\n"
    words, failures = (FIRST_SLOT + len(launches.slots)) * has_state, list(launches.failures)
    return Module(
        text,
        entries,
        buffers,
        _written(graph),
        failures,
        words,
        can_fail,
        launches.waits,
        [*host.starts.values()],
        launches.sites,
    )


def _written(graph: TaskGraph) -> set[Buffer]:
    return {
        call.arguments[call.block.parameters.index(buffer)]
        for call in calls_in(graph.body)
        for buffer in written_by(call.block.body)
        if buffer.space != "local"
    }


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

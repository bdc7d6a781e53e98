"""Descriptions of CPUs: the host, and the vector instruction sets that the generator targets."""

import dataclasses
import functools
import os
from pathlib import Path

import llvmlite.binding as llvm

from tilewright.machine import Machine, Memory

KIB = 1024
# Plans stop getting finer past this many cores; a larger pool still shares their tasks.
MOST_PLANNED_CORES = 32


def _memories(l1: int = 32 * KIB, l2: int = 512 * KIB, l3: int = 16 * KIB * KIB) -> tuple[Memory, ...]:
    return Memory("L1", l1, 64), Memory("L2", l2, 24), Memory("L3", l3, 8)


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
SSE2 = Machine("sse2", 2, 16, 16, (4, 2), _memories(), triple=_X86, processor="x86-64")
AVX2 = Machine("avx2", 2, 32, 16, (6, 2), _memories(), triple=_X86, processor="x86-64-v3")
AVX512 = Machine("avx512", 2, 64, 32, (6, 4), _memories(), triple=_X86, processor="x86-64-v4")
NEON = Machine("neon", 2, 16, 32, (5, 4), _memories(), triple=_ARM, processor="generic")

# Widest first, with the features that the host must have.
_NEEDS = {
    AVX512: ("avx512f", "avx512vl", "avx512bw", "avx512dq"),
    AVX2: ("avx2", "fma", "f16c"),
    NEON: ("neon",),
    SSE2: ("sse2",),
}


@functools.cache
def runs_here(machine: Machine) -> bool:
    """Whether this computer can run code that was compiled for `machine`."""
    ours, theirs = (llvm.get_triple_parts(t) for t in (llvm.get_process_triple(), machine.triple))
    if (ours.Arch, ours.ObjectFormat) != (theirs.Arch, theirs.ObjectFormat):
        return False
    implied = {m.processor: needs for m, needs in _NEEDS.items()} | {llvm.get_host_cpu_name(): ()}
    listed = [feature[1:] for feature in machine.features.split(",") if feature.startswith("+")]
    features = llvm.get_host_cpu_features()
    return machine.processor in implied and all(map(features.get, (*implied[machine.processor], *listed)))


def _cache_sizes() -> dict[str, int]:
    """The sizes of the data caches that Linux reports, by level."""
    sizes = {}
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        level, holds = (cache.with_name(name).read_text().strip() for name in ("level", "type"))
        if holds != "Instruction" and int(level) <= 3:
            sizes[f"l{level}"] = int(cache.read_text().strip().removesuffix("K")) * KIB
    return sizes


@functools.cache
def host() -> Machine:
    """This computer. `TILEWRIGHT_VECTORS` picks a narrower instruction set than its best.

    The core count is the computer's, not the thread count: the plan, and with it every bit of the
    results, is then the same however many threads run it.
    """
    features = llvm.get_host_cpu_features()
    usable = {m.name: m for m, needs in _NEEDS.items() if all(features.get(need) for need in needs)}
    best = next(iter(usable))
    name = os.environ.get("TILEWRIGHT_VECTORS") or best
    if name not in usable:
        raise ValueError(f"TILEWRIGHT_VECTORS is {name!r}, but this CPU runs only {', '.join(usable)}")
    machine = dataclasses.replace(
        usable[name],
        cores=min(os.cpu_count() or 1, MOST_PLANNED_CORES),
        memories=_memories(**_cache_sizes()),
        triple=llvm.get_process_triple(),
    )
    if name != best:
        return machine
    return dataclasses.replace(machine, processor=llvm.get_host_cpu_name(), features=features.flatten())

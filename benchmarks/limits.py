"""Measures the machine's float32 FMA peak and its bandwidth at each footprint, on all cores. Linux only."""

import ctypes
import functools
import itertools
import operator
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from benchmarks.roofline import Bandwidth, Limits
from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value
from tilewright.cpu.llvm.engine import Library, object_code
from tilewright.cpu.machines import host
from tilewright.ir.dtypes import F32, I64

PAGE = 4096
SMALLEST_SHARE = 4 * PAGE
UNCACHED_FOOTPRINT = 512 << 20
VECTORS_PER_STEP = 8
# One sequential stream suits some prefetchers; others need several to keep memory busy.
STREAM_COUNTS = (1, 4)
ROUNDS = 3
TRIAL_SECONDS = 0.01


class Loop:
    """A generated `(address, size, passes)` function. ctypes releases the GIL while it runs."""

    def __init__(self, write_body: Callable, *options):
        module = Module()
        with module.function("loop", None, POINTER, I64, I64) as code:
            write_body(code, *code.arguments, *options)
        self.library = Library([object_code(str(module), host())], ["loop"])
        self.call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(
            self.library["loop"]
        )


def fma_chains() -> int:
    """Enough independent chains to hide the latency, and few enough to stay in registers."""
    return host().vector_registers * 3 // 4


def write_fma(code: Function, data: Value, _size: Value, passes: Value) -> None:
    places = [data.at(index * host().vector_bytes) for index in range(fma_chains())]
    factor = places[0].load(F32, host().lanes(F32))
    chains = [code.variable(place.load(F32, factor.lanes)) for place in places]
    with code.count(0, passes):
        for chain in chains:
            chain.value = code.intrinsic("fmuladd", chain.value, factor, factor)
    # Storing the result keeps the loop alive.
    data.at(PAGE).store(functools.reduce(operator.add, (chain.value for chain in chains)))


def write_read(code: Function, data: Value, size: Value, passes: Value, streams: int) -> None:
    lanes = host().lanes(I64)
    seen = [code.variable(data.load(I64, lanes)) for _ in range(VECTORS_PER_STEP)]
    with sweep(code, size, passes, streams) as offsets:
        for bits, offset in zip(seen, offsets, strict=True):
            bits.value |= data.at(offset).load(I64, lanes)
    data.store(functools.reduce(operator.or_, (bits.value for bits in seen)))


def write_copy(
    code: Function, data: Value, size: Value, passes: Value, streams: int, streaming: bool
) -> None:
    half = size // 2
    target = data.at(half)
    with sweep(code, half, passes, streams) as offsets:
        vectors = [data.at(offset).load(F32, host().lanes(F32)) for offset in offsets]
        for offset, vector in zip(offsets, vectors, strict=True):
            target.at(offset).store(vector, streaming=streaming)


@contextmanager
def sweep(code: Function, size: Value, passes: Value, streams: int) -> Iterator[list[Value]]:
    """Loops `passes` times over `size` bytes, giving the offsets of one step's vectors."""
    stream_size, width = size // streams, host().vector_bytes
    step = VECTORS_PER_STEP // streams * width
    starts = [stream_size * stream for stream in range(streams)]
    with code.count(0, passes), code.count(0, stream_size, step) as position:
        yield [start + position + within for start in starts for within in range(0, step, width)]


class Cores:
    """A pinned thread for each CPU, with a buffer of its own."""

    def __init__(self, pool: ThreadPoolExecutor, cpus: list[int], buffer_size: int):
        self.pool, self.cpus, self.buffer_size = pool, cpus, buffer_size
        self.start_line = threading.Barrier(len(cpus))
        self.buffers = dict(zip(cpus, pool.map(self.allocate, cpus), strict=True))

    def allocate(self, cpu: int) -> np.ndarray:
        os.sched_setaffinity(0, {cpu})  # The first touch places the pages near this CPU.
        padded = np.ones((self.buffer_size + PAGE) // F32.itemsize, F32)
        return padded[-padded.ctypes.data % PAGE // F32.itemsize :]

    def passes_per_second(self, loop: Loop, size: int) -> float:
        """Summed over the cores. The shorter tries that find the number of passes also warm the caches."""
        passes = 1
        while (elapsed := self.time_together(loop, size, passes)) < TRIAL_SECONDS:
            passes = int(passes * min(100, 1.5 * TRIAL_SECONDS / elapsed)) + 1
        return len(self.cpus) * passes / elapsed

    def time_together(self, loop: Loop, size: int, passes: int) -> float:
        def run(cpu: int) -> tuple[float, float]:
            os.sched_setaffinity(0, {cpu})
            address = self.buffers[cpu].ctypes.data
            self.start_line.wait()
            start = time.perf_counter()
            loop.call(address, size, passes)
            return start, time.perf_counter()

        starts, ends = zip(*self.pool.map(run, self.cpus), strict=True)
        return max(ends) - min(starts)


def measure_limits() -> Limits:
    """Keeps the best of several rounds: noise only ever slows a loop down."""
    cpus = sorted(os.sched_getaffinity(0))
    shares = [SMALLEST_SHARE]
    while shares[-1] * len(cpus) < max(UNCACHED_FOOTPRINT, 4 * host().shared.size):
        shares.append(2 * shares[-1])
    fma = Loop(write_fma)
    reads = [Loop(write_read, streams) for streams in STREAM_COUNTS]
    # Streaming stores win in memory, and ordinary ones in a cache.
    copies = [Loop(write_copy, *options) for options in itertools.product(STREAM_COUNTS, (False, True))]
    fma_rate, read, copy = 0.0, dict.fromkeys(shares, 0.0), dict.fromkeys(shares, 0.0)
    with ThreadPoolExecutor(len(cpus)) as pool:
        cores = Cores(pool, cpus, shares[-1])
        for _, share in itertools.product(range(ROUNDS), shares):
            fma_rate = max(fma_rate, cores.passes_per_second(fma, 0))
            for best, loops in ((read, reads), (copy, copies)):
                best[share] = max(
                    best[share], *(share * cores.passes_per_second(each, share) for each in loops)
                )
    bandwidths = [Bandwidth(share * len(cpus), read[share], copy[share]) for share in shares]
    return Limits(fma_rate * fma_chains() * host().lanes(F32) * 2, bandwidths)

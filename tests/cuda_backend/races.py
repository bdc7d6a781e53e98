"""Finds in the interpreter the accesses whose order a GPU wouldn't keep, and those outside all memory.

Any thread may get any element, so accesses of one tile conflict unless a barrier lies between them. Those of
different tiles conflict until the kernel ends, or its programs wait for each other.
"""

import contextlib
from collections import defaultdict
from unittest import mock

import numpy as np
import triton.language as tl
from numpy.lib.array_utils import byte_bounds

from tilewright import hosting
from tilewright.cuda.runtime import interpreter

KINDS = {"load", "store", "atomic"}


class Watch:
    def __init__(self):
        self.arguments = []

    def launch(self, gpu, kernel):
        constants = [buffer.data for buffer in gpu._loaded.module.buffers if buffer.data is not None]
        self.memory = [byte_bounds(array) for array in (*self.arguments, *constants, *gpu.memory.values())]
        self.state = byte_bounds(gpu.state)
        self.is_cooperative = gpu._entries[kernel.__name__].cooperative
        self.settle()

    def settle(self):
        self.tile, self.program = None, None
        self.recent, self.owners = defaultdict(set), defaultdict(dict)

    def barrier(self):
        self.recent.clear()

    def access(self, kind, pointers, mask):
        addresses = pointers.handle.data
        addresses = (
            addresses if mask is None else addresses[np.broadcast_to(mask.handle.data, addresses.shape)]
        )
        if not addresses.size or self.state[0] <= addresses.min() < self.state[1]:
            return
        least, greatest = addresses.min(), addresses.max()
        assert any(a <= least and greatest < b for a, b in self.memory), f"a {kind} is outside all memory"
        if (program := int(tl.program_id(0).handle.data[0])) != self.program:
            self.program = program
            self.barrier()
        addresses, tile = set(addresses.ravel().tolist()), (program, self.tile)
        for other in KINDS - {kind}:
            assert addresses.isdisjoint(self.recent[other]), f"a {kind} follows a {other} without a barrier"
        self.recent[kind] |= addresses
        # Each program's scratch passes from tile to tile.
        for other in KINDS - {kind}:
            rivals = {self.owners[other][address] for address in addresses & self.owners[other].keys()}
            if not self.is_cooperative or self.is_scratch(least):
                rivals = {rival for rival in rivals if rival[0] != program}
            assert rivals <= {tile}, f"a {kind} meets another tile's {other}"
        self.owners[kind] |= dict.fromkeys(addresses - self.owners[kind].keys(), tile)

    def store(self, pointers, value, mask=None):
        """Points that meet may store one value to one place."""
        earlier, before = set(self.recent["store"]), tl.load(pointers, mask=mask).handle.data
        program = self.program
        self.access("store", pointers, mask)
        tl.store(pointers, value, mask=mask)
        after = tl.load(pointers, mask=mask).handle.data
        changed = pointers.handle.data[(before != after) & ((before == before) | (after == after))]
        is_ordered = program != self.program or earlier.isdisjoint(changed.tolist())
        assert is_ordered, "a store follows a store without a barrier"

    def is_scratch(self, address):
        return any(a <= address < b for a, b in self.scratch)


@contextlib.contextmanager
def watched():
    """It has no effect on a GPU."""
    watch, patches = Watch(), contextlib.ExitStack()
    launch, arguments_of, counted = interpreter._Gpu.launch, hosting.arguments_of, interpreter._range

    def noted(name):
        def access(pointers, *values, mask=None, **options):
            if options.get("sem") == "acq_rel":
                watch.settle()
            watch.access(name.partition("_")[0], pointers, mask)
            return getattr(tl, name)(pointers, *values, mask=mask, **options)

        return access

    def noted_launch(gpu, kernel, programs, *values):
        watch.launch(gpu, kernel)
        named = zip(gpu._entries[kernel.__name__].signature, values, strict=True)
        watch.scratch = [byte_bounds(gpu.memory[value]) for name, value in named if "_scratch" in name]
        launch(gpu, kernel, programs, *values)

    def noted_arguments(*given):
        watch.arguments, sizes = arguments_of(*given)
        return watch.arguments, sizes

    def noted_range(*ends):
        is_over_tiles = len(ends) == 3 and isinstance(ends[2], tl.tensor)
        for number in counted(*ends):
            watch.tile = object() if is_over_tiles else watch.tile
            yield number
        watch.tile = None if is_over_tiles else watch.tile

    language = {name: noted(name) for name in ("load", "atomic_add", "atomic_max", "atomic_min")}
    with patches:
        for name, function in {**language, "store": watch.store, "debug_barrier": watch.barrier}.items():
            patches.enter_context(
                mock.patch.object(interpreter._Language, name, staticmethod(function), create=True)
            )
        patches.enter_context(mock.patch.object(interpreter._Gpu, "launch", noted_launch))
        patches.enter_context(mock.patch.object(interpreter, "_range", noted_range))
        patches.enter_context(mock.patch.object(hosting, "arguments_of", noted_arguments))
        yield

"""Poisoned memory between guard pages, and a way to run a CPU program wholly in such memory."""

import contextlib
import ctypes
import mmap
from mmap import PAGESIZE as PAGE
from unittest import mock

import numpy as np

from tilewright.cpu import services
from tilewright.cpu.backend import CpuCompiled
from tilewright.cpu.llvm.builder import POINTER
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.interpreter import POISON, integer
from tilewright.ir.levels import Block, TaskGraph
from tilewright.ir.symbolic import round_up
from tilewright.passes.tasks import blocks, memory

LINE = 64
# Buffers that are kept apart each lie in a slot of this size, next to its last page, which is a guard.
SLOT = 1 << 30
# Room for the greatest that a symbolic size could be is mostly never touched.
MOST_POISONED = 1 << 22
LAYOUTS = ["plain", "together", "apart at the start", "apart at the end"]

_LIBC = ctypes.CDLL(None)
_NO_RESERVE = 0x4000
_OPEN, _PRIVATE = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE


def _guard(pages):
    assert _LIBC.mprotect(ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(PAGE), 0) == 0


def _between_guards(size):
    pages = np.frombuffer(mmap.mmap(-1, round_up(size, PAGE) + 2 * PAGE, _PRIVATE), np.uint8)
    _guard(pages), _guard(pages[-PAGE:])
    return pages[PAGE:-PAGE]


def fenced(size, at_end, alignment=1):
    """Poisoned bytes that touch a guard page at one end, and all the bytes between the two guards."""
    room = _between_guards(size)
    room[:] = POISON
    start = len(room) - round_up(size, alignment) if at_end else 0
    return room[start : start + size], room


def assert_untouched(room, arrays):
    """That nothing outside the arrays was written. It poisons them too."""
    for array in arrays:
        array.view(f"u{array.itemsize}")[...] = np.iinfo(f"u{array.itemsize}").max
    assert (room == POISON).all(), "memory next to an array was written"


def _plan_apart(at_end, lives, alignment):
    def offset(buffer):
        return (SLOT - PAGE - round_up(buffer.nbytes, alignment)) * at_end

    return tuple((buffer, slot * SLOT + offset(buffer)) for slot, (buffer, _, _) in enumerate(lives))


def _in_whole_slots(owner, name):
    size = getattr(owner, name).fget
    return mock.patch.object(owner, name, property(lambda self: round_up(size(self), SLOT)))


def _slots(size, graph):
    """A workspace whose buffers are apart. The runtime's counters come after the last whole slot."""
    room = _between_guards(size)
    places = [*graph.workspace, *(local for launch in graph.launches for local in launch.call.block.locals)]
    used = {(offset % SLOT, min(buffer.nbytes, MOST_POISONED)) for buffer, offset in places}
    for slot in range(0, size - SLOT + 1, SLOT):
        _guard(room[slot + SLOT - PAGE :])
        for start, length in used:
            room[slot + start : slot + start + length] = POISON
    room[size // SLOT * SLOT :] = POISON
    return room


def _acquire(at_end, code, size):
    """Generates the mapping of a page that holds the length, a guard, the memory, and another guard."""
    inside = (size + (PAGE - 1)) & -PAGE
    flags = (code.constant(flag, I32) for flag in (_OPEN, _PRIVATE, -1))
    start = code.call("mmap", POINTER, code.constant(0, POINTER), inside + 3 * PAGE, *flags, 0)
    start.store(inside + 3 * PAGE)
    for guard in (start.at(PAGE), start.at(inside + 2 * PAGE)):
        code.call("mprotect", I32, guard, PAGE, code.constant(0, I32))
    poisoned = code.intrinsic("smin", inside, MOST_POISONED)
    code.call("memset", POINTER, start.at(2 * PAGE), code.constant(POISON, I32), poisoned)
    return start.at(((inside - size) & -LINE) * int(at_end) + 2 * PAGE)


def _release(code, pointer):
    with code.when(pointer.ne(0)):
        start = (pointer.to(I64) & -PAGE).to(POINTER).at(-2 * PAGE)
        code.call("munmap", I32, start, start.load(I64))


def _taken(address, size):
    """The bytes of a result that generated code allocated."""
    contents, start = ctypes.string_at(address, size), (address & -PAGE) - 2 * PAGE
    _LIBC.munmap(ctypes.c_void_p(start), ctypes.c_size_t.from_address(start))
    return contents


def _executor(native, plan, graph, layout):
    """Does the launcher's work of calling `main`. Its calls put their memory at either guard in turn."""
    main, turns = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(native.address), [True, False]

    def size_of(output, sizes):
        return np.prod([integer(n, sizes) for n in output.shape], dtype=int) * output.dtype.itemsize

    def call(values):
        turns.reverse()
        inputs = [np.asarray(value) for value in values[: len(plan.inputs)]]
        sizes = dict(zip(plan.sizes, values[len(inputs) :], strict=True))
        results = [fenced(0 if o.is_late else size_of(o, sizes), turns[0], LINE) for o in plan.outputs]
        if layout == "together":
            workspace, _ = fenced(native.workspace_bytes, turns[0], LINE)
        else:
            workspace = _slots(native.workspace_bytes, graph)
        words = [array.ctypes.data + source.offset for array, source in zip(inputs, plan.inputs, strict=True)]
        words += [flat.ctypes.data for flat, _ in results]
        frame = np.array([*words, workspace.ctypes.data, *sizes.values(), *[0] * len(plan.reported)])
        if status := main(frame.ctypes.data):
            kind, message = native.errors[status - 1] if status > 0 else (RuntimeError, f"status {status}")
            raise kind(message)
        sizes |= zip(plan.reported, frame[len(frame) - len(plan.reported) :].tolist(), strict=True)
        arrays = []
        for output, (flat, room), word in zip(plan.outputs, results, frame[len(inputs) :], strict=False):
            contents = bytearray(_taken(int(word), int(size_of(output, sizes))) if output.is_late else flat)
            assert_untouched(room, [flat])
            shape, strides = ([int(integer(n, sizes)) for n in ns] for ns in (output.shape, output.strides))
            arrays.append(np.ndarray(shape, output.dtype, contents, 0, strides))
        return arrays

    return call


@contextlib.contextmanager
def memory_laid_out(layout):
    """Fences and poisons the results, workspace, scratch and heap of the CPU programs compiled inside.

    "plain" leaves all to the launcher. "together" keeps the compiler's plan of which buffers share memory,
    with guards round the whole. Otherwise each buffer has a guard of its own.
    """
    at_end, load, fingerprint = not layout.endswith("start"), CpuCompiled.load, blocks.fingerprint
    replacements = [
        (CpuCompiled, "load", lambda self, plan: _executor(load(self, plan), plan, self.tasks, layout)),
        (services, "acquire", lambda *arguments: _acquire(at_end, *arguments)),
        (services, "release", _release),
        # The cache knows a block by its name, and must not take this code for the ordinary kind.
        (blocks, "fingerprint", lambda *arguments: f"fenced{at_end:d}{fingerprint(*arguments)}"),
    ]
    patches = [mock.patch.object(*replacement) for replacement in replacements if layout != "plain"]
    if layout.startswith("apart"):
        patches.append(mock.patch.object(memory, "plan", lambda *arguments: _plan_apart(at_end, *arguments)))
        patches += _in_whole_slots(Block, "scratch_bytes"), _in_whole_slots(TaskGraph, "workspace_bytes")
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield

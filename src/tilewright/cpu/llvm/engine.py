"""Turns LLVM modules into object code, and links object code into this process."""

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from tilewright.machine import Machine

# LLVM's global context isn't thread-safe, and a child must not inherit it half-changed.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

# A linker keeps 16 KB for each library that it has ever had. It goes when the last of its own does.
LIBRARIES_PER_LINKER = 32

_library_numbers = itertools.count()


@functools.cache
def _target_machine(triple: str, processor: str, features: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(processor, features, opt=2, reloc="pic", codemodel="small")


@contextmanager
def _optimised(source: str, machine: Machine) -> Iterator[tuple[Any, Any]]:
    """A context keeps every constant and type that it has seen, so each module has its own."""
    with LOCK, llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        target = _target_machine(machine.triple, machine.processor, machine.features)
        _optimise(module, target, machine)
        yield target, module


def _optimise(module: Any, target: Any, machine: Machine) -> None:
    module.triple, module.data_layout = machine.triple, str(target.target_data)
    module.verify()
    # The generator vectorises, unrolls and hoists by itself, so a short clean-up is all that pays.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    with llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(1)) as builder:
        passes.run(module, builder)
    # llvmlite's own clean-up misses this method, and would leak the manager.
    llvm.NewPassManager._dispose(passes)
    passes.detach()


def object_code(source: str, machine: Machine) -> bytes:
    with _optimised(source, machine) as (target, module):
        return bytes(target.emit_object(module))


def assembly(source: str, machine: Machine) -> str:
    with _optimised(source, machine) as (target, module):
        return str(target.emit_assembly(module))


def joined(sources: Mapping[str, str]) -> str:
    """Several modules as one. Each is keyed by the one function that it offers to the others."""
    with LOCK, llvm.parse_assembly("") as whole:
        for exported, source in sources.items():
            module = llvm.parse_assembly(source)
            for value in (*module.functions, *module.global_variables):
                if not value.is_declaration and value.name != exported:
                    value.linkage = "internal"
            whole.link_in(module)
        return str(whole)


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


class Library:
    """Linked code, which stays loaded for as long as this object lives.

    Names that the objects don't define come from `imports`, and then from the process (libc, libm).
    """

    def __init__(
        self, objects: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int] = {}
    ) -> None:
        builder = llvm.JITLibraryBuilder().add_current_process()
        for code in objects:
            builder.add_object_img(code)
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        with LOCK:
            number = next(_library_numbers)
            linker = _linker(number // LIBRARIES_PER_LINKER)
            self._tracker = builder.link(linker, f"library{number}")
        # The tracker must go before its linker, but the collector would free them in any order.
        self._tracker.linker = linker
        weakref.finalize(self, self._tracker.close).atexit = False

    def __getitem__(self, name: str) -> int:
        """The address of an exported name."""
        return int(self._tracker[name])

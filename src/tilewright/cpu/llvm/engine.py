"""Turns LLVM modules into object code, and links object code into this process."""

import functools
import itertools
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from tilewright.machine import Machine

# LLVM's global context isn't thread-safe, and a child must not inherit it half-changed.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_library_numbers = itertools.count()


@functools.cache
def _target_machine(triple: str, processor: str, features: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(processor, features, opt=2, reloc="pic", codemodel="small")


def _optimised(source: str, machine: Machine) -> tuple[Any, Any]:
    target = _target_machine(machine.triple, machine.processor, machine.features)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(target.target_data)
    module.verify()
    # The generator vectorises, unrolls and hoists by itself, so a short clean-up is all that pays.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(1)))
    # llvmlite's own clean-up misses this method, and would leak the manager.
    llvm.NewPassManager._dispose(passes)
    passes.detach()
    return target, module


def object_code(source: str, machine: Machine) -> bytes:
    with LOCK:
        target, module = _optimised(source, machine)
        with module:
            return bytes(target.emit_object(module))


def assembly(source: str, machine: Machine) -> str:
    with LOCK:
        target, module = _optimised(source, machine)
        with module:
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


@functools.cache
def _linker() -> Any:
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
            self._tracker = builder.link(_linker(), f"library{next(_library_numbers)}")

    def __getitem__(self, name: str) -> int:
        """The address of an exported name."""
        return int(self._tracker[name])

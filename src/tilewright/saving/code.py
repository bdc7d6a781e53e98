"""The CPU's machine code in a file, with the task graph that runs it.

Only the build of Tilewright that wrote these members reads them, so they are no part of the format.
"""

import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from tilewright.backend import Compiled, Native, Tuning
from tilewright.cpu import cache
from tilewright.cpu.backend import block_code
from tilewright.cpu.objects import objects
from tilewright.cpu.runtime.executable import Executable
from tilewright.ir import serial
from tilewright.ir.dtypes import Array
from tilewright.ir.levels import TaskGraph
from tilewright.machine import Machine
from tilewright.saving import forms
from tilewright.steps import Plan

FOLDER = "code/"
_TASKS, _BUILD, _OBJECTS = f"{FOLDER}tasks.json", f"{FOLDER}build", f"{FOLDER}objects/"


def members(compiled: Compiled, writer: forms.Writer) -> dict[str, bytes]:
    """The writer gains the constants that compiling has made, such as packed weights."""
    if compiled.machine.back_end != "cpu":
        return {}
    tasks = serial.to_lean_json(compiled.tasks, functools.partial(writer.write, "array"))
    codes = objects(compiled.tasks, compiled.machine)
    return {_TASKS: tasks.encode()} | {_OBJECTS + name: code for name, code in sorted(codes.items())}


def stamp(program: bytes | Array, machine: Machine) -> dict[str, bytes]:
    """Says what the code is good for: this program, this build and this machine."""
    digest = hashlib.sha256(f"{cache.compiler_version()} {machine!r}".encode())
    digest.update(memoryview(program))  # type: ignore[arg-type]
    return {_BUILD: digest.hexdigest().encode()}


def suits(found: Mapping[str, Array], program: Array, machine: Machine) -> bool:
    return _TASKS in found and bytes(found.get(_BUILD, b"")) == stamp(program, machine)[_BUILD]


def objects_in(found: Mapping[str, Array]) -> dict[str, bytes]:
    return {name.removeprefix(_OBJECTS): bytes(found[name]) for name in found if name.startswith(_OBJECTS)}


class Prebuilt:
    """Stands for a `Compiled`. It runs the file's code, and is built only if more is asked of it."""

    def __init__(
        self,
        found: Mapping[str, Array],
        reader: forms.Reader,
        machine: Machine,
        tuning: Tuning,
        build: Callable[[], Compiled],
    ) -> None:
        self.machine, self.tuning, self.runs_here, self._build = machine, tuning, True, functools.cache(build)
        tasks = serial.from_lean_json(bytes(found[_TASKS]), functools.partial(reader.read, "array"))
        assert isinstance(tasks, TaskGraph)
        self._executable = Executable(tasks, block_code(tasks, machine), machine)

    def load(self, plan: Plan) -> Native:
        return self._executable

    def __getattr__(self, name: str) -> Any:
        return getattr(self._build(), name)

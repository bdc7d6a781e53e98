"""The launcher: checks a call's arguments, allocates its results and runs its code, all without Python."""

import ctypes
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from tilewright.backend import Hosted, Native
from tilewright.cpu import machines
from tilewright.cpu.cache import cached_object
from tilewright.cpu.launcher import cpython
from tilewright.cpu.launcher.generator import launcher_module
from tilewright.cpu.launcher.tables import Table, answering, fetching, running
from tilewright.cpu.llvm.engine import Library
from tilewright.ir import symbolic as sym
from tilewright.steps import Op, Plan, Step

__all__ = ["Launcher", "Table", "answering", "fetching", "hosted", "running"]


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _builtin_maker() -> Callable[[list[Any]], Callable[..., Any]]:
    """Loads the launcher. The result binds it to a state, as a builtin function."""
    cpython.check_offsets()
    code = cached_object("launcher", machines.host(), launcher_module)
    library = Library([code], ["launch"], cpython.imports())
    definition = _MethodDefinition(b"launch", library["launch"], cpython.FASTCALL_WITH_KEYWORDS, None)
    # Builtins point at both until the very end of the interpreter's shutdown.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((library, definition)))
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_builtin = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda state: new_builtin(ctypes.addressof(definition), state, None)


class Launcher:
    """`call` follows the first table whose guards pass. If none does, it forwards the call to `on_miss`."""

    def __init__(self, tables: Iterable[Table], on_miss: Callable[..., Any]) -> None:
        self._state: list[Any] = [tuple(tables), on_miss]
        self.call = _builtin_maker()(self._state)

    def use(self, tables: Iterable[Table]) -> None:
        self._state[0] = tuple(tables)


def hosted(plan: Plan, executor: Native | Hosted) -> Hosted:
    """Any executor as a function of the plan's inputs and sizes, which it takes unchecked."""
    if callable(executor):
        return executor
    count = len(plan.inputs) + len(plan.sizes)
    steps = [Step(Op.ARGUMENT, numbers=(place,)) for place in range(count)]
    for place, size in enumerate(plan.sizes, len(plan.inputs)):
        steps.append(Step(Op.READ_INTEGER, place, size, (-sym.LARGEST_SIZE, sym.LARGEST_SIZE)))
    made = sorted(range(len(plan.outputs)), key=lambda place: plan.outputs[place].is_late)
    bare = dataclasses.replace(
        plan,
        guards=tuple(steps),
        inputs=tuple(source._replace(slot=place) for place, source in enumerate(plan.inputs)),
        epilogue=(Step(Op.TUPLE, numbers=tuple(count + made.index(place) for place in range(len(made)))),),
    )
    call = Launcher([running(bare, executor)], NotImplementedError).call
    return lambda values: call(*values)

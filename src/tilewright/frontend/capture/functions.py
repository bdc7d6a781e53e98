"""Runs copies of the user's functions, whose globals, closures and defaults are lifted."""

from __future__ import annotations

import builtins
import functools
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from tilewright.errors import Location
from tilewright.frontend import flow, syntax
from tilewright.frontend.capture.boundary import Boundary
from tilewright.frontend.capture.ledger import MISSING, Slot
from tilewright.frontend.capture.libraries import is_library_namespace
from tilewright.frontend.capture.objects import Reader
from tilewright.frontend.capture.proxies import reader_of
from tilewright.frontend.diagnostics import on_behalf_of
from tilewright.frontend.traced import NeedsValue
from tilewright.steps import Op

if TYPE_CHECKING:
    from tilewright.frontend.capture.lifting import Lifter

_TOO_DEEP = (
    "this function's loops and branches nest too deeply to depend on run-time values. "
    "Move the inner ones to another function"
)


class Inlined(functools.partial[Any]):
    """A callable that a trace looks through, to its `__wrapped__`."""


class Namespace(dict[str, Any]):
    """The globals of lifted code. It reads through to the real ones, and holds only what is assigned."""

    def __init__(self, lifter: Lifter, real: dict[str, Any]) -> None:
        # The interpreter reads these without asking `__missing__`.
        super().__init__(
            {name: real[name] for name in ("__name__", "__file__", "__package__") if name in real}
        )
        self["__builtins__"] = _Builtins(self)
        self._lifter, self._slot = lifter, lifter.ledger.held(real, "globals()")

    def __missing__(self, name: str) -> Any:
        if name in self._slot.value:
            return self._lifter.lift(self._slot.item(name, name))
        self._slot.require(Op.LACKS_ITEM, name)
        return self._lifter.from_library(vars(builtins)[name])

    def import_module(
        self, name: str, _globals: object = None, _locals: object = None, *rest: Any, **named: Any
    ) -> Any:
        module = __import__(name, self._slot.value, None, *rest, **named)
        return self._lifter.lift(self._lifter.ledger.held(module, name))

    def assigned(self) -> list[str]:
        return [name for name in self if not name.startswith("__") or not name.endswith("__")]

    def publish(self) -> None:
        real = self._slot.value
        for name in self.assigned():
            value = self.pop(name)
            if not self._lifter.stands_for(value, real.get(name, MISSING)):
                real[name] = self._lifter.exported(value, name)


class _Builtins(dict[str, Any]):
    """The interpreter comes here for `__import__`, and for the globals that the body of a class reads."""

    def __init__(self, namespace: Namespace) -> None:
        super().__init__(vars(builtins), __import__=namespace.import_module)
        self._namespace = namespace

    def __missing__(self, name: str) -> Any:
        return self._namespace[name]


@dataclass
class _Cell:
    """A closure's variable. Lifted code uses `copy`, which held `published` when the real one last agreed."""

    slot: Slot
    name: str
    copy: CellType
    published: object = MISSING


class Functions:
    """Makes the copies. They share one namespace for each module, and one cell for each real cell."""

    def __init__(self, lifter: Lifter) -> None:
        self._lifter = lifter
        self._namespaces: dict[int, Namespace] = {}
        self._cells: dict[int, _Cell] = {}
        self.session = flow.Session(Boundary(lifter))

    def copy(self, slot: Slot) -> FunctionType:
        real: FunctionType = slot.value
        code = slot.attribute("__code__", slot.name).require_identity()
        if not slot.is_held:
            slot.attribute("__globals__", slot.name).require_identity()
        if id(real.__globals__) not in self._namespaces:
            self._namespaces[id(real.__globals__)] = Namespace(self._lifter, real.__globals__)
        cells = {name: self._cell(_cell_slot(slot, k), name) for k, name in enumerate(code.co_freevars)}
        cells[syntax.FLOW] = CellType(flow)
        if not is_library_namespace(real.__globals__):
            code = syntax.rewritten(code) or code
        closure = tuple(cells[name] for name in code.co_freevars)
        copy = FunctionType(code, self._namespaces[id(real.__globals__)], real.__name__, None, closure)
        if real.__defaults__:
            copy.__defaults__ = self._lifter.lift(slot.attribute("__defaults__"))
        if real.__kwdefaults__:
            copy.__kwdefaults__ = dict(self._lifter.lift(slot.attribute("__kwdefaults__")))
        return copy

    def _cell(self, slot: Slot, name: str) -> CellType:
        if known := self._cells.get(id(slot.value)):
            if slot is not known.slot:
                slot.require(Op.IS_SLOT, numbers=[known.slot.index])
            return known.copy
        cell = self._cells[id(slot.value)] = _Cell(slot, name, CellType())
        if _contents(slot.value) is not MISSING:
            cell.copy.cell_contents = cell.published = self._lifter.lift(
                slot.attribute("cell_contents", name)
            )
        return cell.copy

    def assigned_globals(self) -> list[Any]:
        return [namespace[name] for namespace in self._namespaces.values() for name in namespace.assigned()]

    def publish_assignments(self) -> None:
        """Passes what `global` and `nonlocal` statements assigned on to the real variables."""
        for namespace in self._namespaces.values():
            namespace.publish()
        for cell in self._cells.values():
            value = _contents(cell.copy)
            if value is not cell.published and value is not MISSING:
                cell.published, cell.slot.value.cell_contents = value, self._lifter.exported(value, cell.name)


def _cell_slot(function: Slot, position: int) -> Slot:
    if function.is_held:  # A function never changes its cells.
        return function.ledger.held(function.value.__closure__[position])
    return function.attribute("__closure__").item(position)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class FunctionReader(Reader):
    @functools.cached_property
    def _copy(self) -> FunctionType:
        return self.lifter.functions.copy(self.slot)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        code = self.real.__code__
        # Rewritten code reports its own assignments.
        if self._copy.__code__ is code and syntax.assigns_outside(code):
            flow.side_effect(f"calling {self.real.__name__}, which assigns to an outer variable,")
        with self.lifter.functions.session.active():
            try:
                return self._copy(*args, **kwargs)
            except NeedsValue as error:
                if self._copy.__code__ is not code or not syntax.nests_too_deeply(code):
                    raise
                with on_behalf_of(Location(code.co_filename, code.co_firstlineno)):
                    raise NeedsValue(error.variables, _TOO_DEEP) from None


class MethodReader(Reader):
    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        slot = self.slot.attribute("__func__", self.slot.name)
        if slot.value is getattr(type(self.real.__self__), getattr(slot.value, "__name__", ""), None):
            # A class's own function is the same for all calls, so its defaults and cells count as captured.
            slot = slot.ledger.held(slot.require_identity(), slot.name)
        function = self.lifter.lift(slot)
        owner = self.lifter.lift(self.slot.attribute("__self__", "self"))
        if isinstance(owner, type) and not reader_of(function):  # Such as a named tuple's `_make`.
            return self.adopt(function(self.lifter.unwrap(owner), *args, **kwargs))
        return function(owner, *args, **kwargs)


class PartialReader(Reader):
    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.real, Inlined):
            return self.lifter.lift(self.slot.attribute("__wrapped__", self.slot.name))(*args, **kwargs)
        return self.proxy.func(*self.proxy.args, *args, **{**self.proxy.keywords, **kwargs})

"""Readers of instances, classes and modules. A reader lifts and guards only what the function asks for."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import TYPE_CHECKING, Any

from tilewright.frontend.capture.effects import WHOLE, Access, access
from tilewright.frontend.capture.ledger import MISSING, Slot
from tilewright.frontend.capture.libraries import has_user_methods
from tilewright.frontend.capture.proxies import class_member, make_proxy, reader_of
from tilewright.steps import Op

if TYPE_CHECKING:
    from tilewright.frontend.capture.lifting import Lifter

_C_METHODS = (MethodDescriptorType, WrapperDescriptorType)
_KEYED = ("setattr", "delattr", "__setitem__", "__delitem__")


class Reader:
    """Acts for the `proxy` of an object from outside the trace."""

    def __init__(self, lifter: Lifter, slot: Slot) -> None:
        self.lifter, self.slot, self.real = lifter, slot, slot.value
        self.proxy = make_proxy(self)

    def attribute(self, name: str) -> Any:
        if isinstance(class_member(type(self.real), name), (property, *_C_METHODS)):
            return self.member(type(self.real), name)
        return self.read_attribute(name)

    def read_attribute(self, name: str) -> Any:
        try:
            found = self.slot.attribute(name)
        except AttributeError:
            self.slot.require(Op.LACKS_ATTRIBUTE, name)
            raise
        return self.lifter.lift(found)

    def special(self, name: str) -> Any:
        """The bound special method `name`."""
        return self.call if name == "__call__" else self.member(type(self.real), name)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.member(type(self.real), "__call__")(*args, **kwargs)

    def member(self, cls: type, name: str) -> Any:
        """What `cls` defines as `name`, bound to the proxy."""
        found = class_member(cls, name)
        if isinstance(found, _C_METHODS):
            return functools.partial(self.run_builtin, found)
        lifted = self.lifter.lift(self.lifter.ledger.held(cls, cls.__name__).attribute(name))
        if isinstance(found, property):
            return lifted.fget(self.proxy)
        if isinstance(found, classmethod):
            return MethodType(lifted.__func__, self.lifter.class_of(self.proxy))
        return MethodType(lifted, self.proxy) if _is_method(found) else lifted

    def run_builtin(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Runs a method written in C, which needs the real object."""
        return method(self.lifter.unwrap(self.proxy), *map(self.lifter.unwrap, args), **kwargs)

    def set_attribute(self, name: str, value: object) -> None:
        if not self.lifter.stands_for(value, getattr(self.real, name, MISSING)):
            self.change(setattr, name, value)

    def change(self, action: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A side effect: `action(real, *args)`."""
        args, kwargs = self.lifter.exported((args, kwargs), self.slot.name)
        result = action(self.real, *args, **kwargs)
        effects = self.lifter.ledger.effects
        effects.changes.append(
            access(self.real, args[0] if action.__name__ in _KEYED else WHOLE, self.slot.name)
        )
        if result is None or result is self.real:
            return result if result is None else self.proxy
        effects.reads.append(Access(self.real, WHOLE, self.slot.name, line=None))
        self.slot.require_identity()
        return self.lifter.lift(self.lifter.ledger.held(result, f"an item of {self.slot.name}"))


def _is_method(member: object) -> bool:
    """Whether it binds as a function does. Jitted functions and caches do."""
    return callable(member) and hasattr(type(member), "__get__") and not isinstance(member, staticmethod)


class LocalReader(Reader):
    """An instance that the trace made. Its state needs no guards, but its class's code does."""

    def attribute(self, name: str) -> Any:
        member = class_member(type(self.real), name)
        is_state = hasattr(member, "__set__") or name in getattr(self.real, "__dict__", ())
        if isinstance(member, functools.cached_property) and not is_state:
            method = self.lifter.lift(self.lifter.ledger.held(member.func, name))
            vars(self.real)[name], is_state = method(self.proxy), True
        if member is None or (is_state and not isinstance(member, property)):
            return getattr(self.real, name)
        return self.member(type(self.real), name)

    def set_attribute(self, name: str, value: object) -> None:
        setattr(self.real, name, value)

    def change(self, action: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return action(self.real, *args, **kwargs)


class ClassReader(Reader):
    def attribute(self, name: str) -> Any:
        return self.read_attribute(name)

    def special(self, name: str) -> Any:
        if name == "__instancecheck__":  # Unwrapping would tie the program to that one instance.
            return lambda instance: isinstance(instance, self.real)
        return super().special(name)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        cls = self.real
        if cls is type and len(args) == 1:
            return self.lifter.class_of(args[0])
        if cls is super:
            return _inherited(self.lifter, *(args or _implicit_super_arguments()))
        if cls.__new__ is not object.__new__ or class_member(type(cls), "__call__") is not type.__call__:
            made = cls(*args, **kwargs)
            return self._adopt(made) if isinstance(made, tuple) and has_user_methods(cls) else made
        if getattr(class_member(cls, "__dataclass_params__"), "frozen", False):
            return self._adopt(cls(*args, **kwargs))  # Its `__init__` goes round any proxy.
        instance = self._adopt(object.__new__(cls))
        instance.__init__(*args, **kwargs)
        return instance

    def _adopt(self, instance: object) -> Any:
        return LocalReader(self.lifter, self.lifter.ledger.held(instance, self.slot.name)).proxy


def _implicit_super_arguments() -> tuple[Any, Any]:
    frame = sys._getframe(3)  # Past `call` and the proxy's `__call__`.
    return frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]


def _inherited(lifter: Lifter, cls: Any, instance: Any) -> Any:
    """`super(cls, instance)`, with its methods lifted."""
    cls, reader = lifter.unwrap(cls), reader_of(instance)
    if reader is None or isinstance(reader, ClassReader):
        return super(cls, lifter.unwrap(instance))
    order, bind = type(reader.real).__mro__, reader.member

    class Inherited:
        def __getattribute__(self, name: str) -> Any:
            for base in order[order.index(cls) + 1 :]:
                if name in vars(base):
                    return bind(base, name)
            raise AttributeError(f"'super' object has no attribute {name!r}")

    return Inherited()


class ModuleReader(Reader):
    """One of the user's modules."""

    def attribute(self, name: str) -> Any:
        self.lifter.functions.publish_assignments()
        return self.read_attribute(name)


class LibraryReader(Reader):
    """A library's module. Nothing is guarded, but `np.zeros` and its like get their traced stand-ins."""

    def attribute(self, name: str) -> Any:
        return self.lifter.from_library(getattr(self.real, name))

"""Readers of instances, classes and modules. A reader lifts and guards only what the function asks for."""

from __future__ import annotations

import array
import enum
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, MutableMapping, MutableSequence
from types import FunctionType, MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.frontend.capture.effects import WHOLE, Access, access
from tilewright.frontend.capture.ledger import MISSING, Conversion, Slot
from tilewright.frontend.capture.libraries import has_user_methods, is_library_class, is_user_function
from tilewright.frontend.capture.proxies import class_member, make_proxy, reader_of
from tilewright.frontend.diagnostics import compile_error
from tilewright.ir.dtypes import DType
from tilewright.steps import Op

if TYPE_CHECKING:
    from tilewright.frontend.capture.lifting import Lifter

_C_METHODS = (MethodDescriptorType, WrapperDescriptorType)
_BUFFERS = (array.array, bytearray, memoryview)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__")
_NEVER_ADOPTED = (enum.Enum, np.ndarray, type)
_KEYED = ("setattr", "delattr", "__setattr__", "__setitem__", "__delitem__")
# These would run the user's methods on the real object.
_THROUGH_THE_PROXY: dict[object, Callable[..., Any]] = {
    object.__ne__: lambda proxy, other: not operator.eq(proxy, other),
    object.__str__: repr,
    object.__format__: lambda proxy, specification: format(str(proxy), specification),
    object.__reduce_ex__: lambda proxy, protocol: _recipe_for_a_copy(proxy),
    FunctionType.__get__: lambda proxy, instance, owner=None: (
        proxy if instance is None else MethodType(proxy, instance)
    ),
}


class Reader:
    """Acts for the `proxy` of an object from outside the trace."""

    def __init__(self, lifter: Lifter, slot: Slot) -> None:
        self.lifter, self.slot, self.real = lifter, slot, slot.value
        self.proxy = make_proxy(self)

    def attribute(self, name: str) -> Any:
        if name == "__annotations__":  # `functools.wraps` needs a real dict.
            return self.real.__annotations__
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
        if isinstance(class_member(type(found), "__get__"), FunctionType) and not callable(found):
            base = next(base for base in cls.__mro__ if name in vars(base))
            descriptor = self.lifter.ledger.held(base, base.__name__).through(vars).item(name)
            return self.lifter.lift(descriptor).__get__(self.proxy, self.lifter.class_of(self.proxy))
        lifted = self.lifter.lift(self.lifter.ledger.held(cls, cls.__name__).attribute(name))
        if isinstance(found, property):
            return lifted.fget(self.proxy)
        if isinstance(found, classmethod):
            is_lifted = reader_of(lifted.__func__)
            return MethodType(lifted.__func__, self.lifter.class_of(self.proxy)) if is_lifted else lifted
        return MethodType(lifted, self.proxy) if _is_method(found) else lifted

    def run_builtin(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Runs a method written in C, which needs the real object."""
        if method in _THROUGH_THE_PROXY:
            return _THROUGH_THE_PROXY[method](self.proxy, *args, **kwargs)
        return method(self.lifter.unwrap(self.proxy), *map(self.lifter.unwrap, args), **kwargs)

    def is_array_like(self) -> bool:
        """Whether NumPy takes it whole. A call converts it before it runs, so nothing may have changed it."""
        cls = type(self.real)
        protocols = (inspect.getattr_static(self.real, name, None) for name in _ARRAY_PROTOCOLS)
        offers = isinstance(self.real, _BUFFERS) or any(protocols)
        return offers and not hasattr(cls, "__array_ufunc__") and not self.lifter.ledger.has_side_effects

    def as_array(self, dtype: DType | None) -> Any:
        return self.lifter.lift(self.slot.through(Conversion(np.asarray, dtype=dtype), self.slot.name))

    def rebuilding(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A function that makes a copy of this object, and the lifted parts that it makes it from."""
        cls = type(self.real)
        if isinstance(self.real, tuple):
            return lambda *items: self.adopt(tuple.__new__(cls, items)), tuple(self.proxy)
        state = object.__getstate__(self.real)
        names = state[1] if isinstance(state, tuple) else ()
        attributes = {
            **getattr(self.proxy, "__dict__", {}),
            **{name: getattr(self.proxy, name) for name in names},
        }
        return lambda parts: self.adopt(record(cls, parts.items())), (attributes,)

    def adopt(self, made: object) -> Any:
        """An object that the trace has made, behind a proxy if its class has the user's code."""
        is_plain = reader_of(made) or isinstance(made, _NEVER_ADOPTED) or not has_user_methods(type(made))
        return made if is_plain else self._local(made)

    def _local(self, made: object) -> Any:
        return LocalReader(self.lifter, self.lifter.ledger.held(made, self.slot.name)).proxy

    def set_attribute(self, name: str, value: object) -> None:
        if not self.lifter.stands_for(value, getattr(self.real, name, MISSING)):
            self.change(setattr, name, value)

    def change(self, action: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A side effect: `action(real, *args)`."""
        args, kwargs = self.lifter.exported((args, kwargs), self.slot.name)
        effects = self.lifter.ledger.effects
        self.lifter.ledger.remember(self.slot)
        result = action(self.real, *args, **kwargs)
        effects.changes.append(
            access(self.real, args[0] if action.__name__ in _KEYED else WHOLE, self.slot.name)
        )
        if result is None or result is self.real:
            return result if result is None else self.proxy
        effects.reads.append(Access(self.real, WHOLE, self.slot.name, line=None))
        self.slot.require_identity()
        return self.lifter.lift(self.lifter.ledger.held(result, f"an item of {self.slot.name}"))


def record(cls: Any, attributes: Iterable[tuple[str, Any]]) -> Any:
    """An instance with these attributes, made without running any of its class's code."""
    made = cls.__new__(cls)
    for name, value in attributes:
        object.__setattr__(made, name, value)
    return made


def _recipe_for_a_copy(proxy: Any) -> Any:
    """What `copy.copy` and `copy.deepcopy` ask for. A name tells them that the object is its own copy."""
    reader = reader_of(proxy)
    assert reader is not None
    cls = type(reader.real)
    if isinstance(reader.real, type) or (callable(reader.real) and is_library_class(cls)):
        return reader.slot.name
    if any(
        is_user_function(class_member(cls, name)) for name in ("__reduce__", "__getstate__", "__setstate__")
    ):
        raise compile_error(f"{cls.__name__} has its own rules for copying. Copy it outside the function.")
    return reader.rebuilding()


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

    def is_array_like(self) -> bool:
        return False

    def set_attribute(self, name: str, value: object) -> None:
        setattr(self.real, name, value)

    def change(self, action: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return action(self.real, *args, **kwargs)


class ClassReader(Reader):
    def attribute(self, name: str) -> Any:
        found = self.read_attribute(name)
        if found is type.__call__:
            return lambda cls, /, *args, **kwargs: _class_reader(self.lifter, cls).construct(*args, **kwargs)
        return self._allocate if found is object.__new__ else found

    def member(self, cls: type, name: str) -> Any:
        return self.construct if class_member(cls, name) is type.__call__ else super().member(cls, name)

    def inherited(self, base: type, name: str) -> Any:
        """What `super()` finds in a class method or in `__new__`."""
        found = vars(base)[name]
        if not is_user_function(getattr(found, "__func__", None)):
            return found.__get__(None, self.real) if hasattr(found, "__get__") else found
        lifted = _class_reader(self.lifter, base).read_attribute(name)
        return MethodType(lifted.__func__, self.proxy) if isinstance(found, classmethod) else lifted

    def _allocate(self, cls: Any) -> Any:
        return self._local(object.__new__(self.lifter.unwrap(cls)))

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
        if issubclass(cls, enum.Enum):
            return self.lifter.key(
                cls(*self.lifter.exported(args, self.slot.name, is_stored=False), **kwargs)
            )
        return self.adopt(super().call(*args, **kwargs))

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        """What `type.__call__` does, which a metaclass's own `__call__` comes down to."""
        cls = self.real
        if cls.__new__ is object.__new__:
            instance = self._allocate(cls)
        elif not isinstance(instance := self.adopt(self.proxy.__new__(cls, *args, **kwargs)), cls):
            return instance
        instance.__init__(*args, **kwargs)
        instance.__class__  # noqa: B018 (Any look-up hands a frozen dataclass its fields.)
        return instance


def _class_reader(lifter: Lifter, cls: Any) -> ClassReader:
    real = lifter.unwrap(cls)
    return ClassReader(lifter, lifter.ledger.held(real, real.__name__))


def _implicit_super_arguments() -> tuple[Any, Any]:
    frame = sys._getframe(3)  # Past `call` and the proxy's `__call__`.
    return frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]


def _inherited(lifter: Lifter, cls: Any, instance: Any) -> Any:
    """`super(cls, instance)`, with its methods lifted."""
    cls, reader = lifter.unwrap(cls), reader_of(instance)
    real = lifter.unwrap(instance) if reader is None or isinstance(reader, ClassReader) else reader.real
    if isinstance(real, type):
        reader = _class_reader(lifter, real)
    elif reader is None:
        return super(cls, real)
    is_class_level = isinstance(real, type) and issubclass(real, cls)
    order = (real if is_class_level else type(real)).__mro__
    bind = reader.inherited if isinstance(reader, ClassReader) and is_class_level else reader.member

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
    """A library's module. Only its containers are guarded. `np.zeros` and its like get traced stand-ins."""

    def attribute(self, name: str) -> Any:
        value = getattr(self.real, name)
        if isinstance(value, MutableMapping | MutableSequence):  # Such as `os.environ` and `sys.argv`.
            return self.read_attribute(name)
        return self.lifter.from_library(value)

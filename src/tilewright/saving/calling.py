"""Turns a calling convention into a plan, and checks that it suits the graph's signature.

The launcher trusts a plan as it trusts machine code. So no step may read an array's fields, or an int's,
until an earlier one has made sure that it is one.
"""

import collections
import functools
import importlib
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewright import devices, foreign
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Signature
from tilewright.ir.symbolic import Int, Var
from tilewright.saving import conversions, schema, values
from tilewright.saving.errors import require
from tilewright.saving.records import Record
from tilewright.steps import ALIGNED, WRITEABLE, Input, Op, Output, Plan, Step

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    **values.CLASSES,
    "scalar": operator.itemgetter(()),
    "copy": operator.methodcaller("copy", "K"),
    "namespace": lambda pairs: SimpleNamespace(**dict(pairs)),
}
# These kinds of step give the parts of a result, or act on what a call has written.
_AFTER = ("output", "tuple", "named_tuple", "convert", "like", "copy_back", "note_write")


class Value(SimpleNamespace):
    """What is known of one of a call's values."""

    slot: int
    name: str
    type: Any = None
    layout: Record | None = None
    is_written: bool = False


class Convention:
    """`values` are those of `call`, and `stored` has the arrays that its steps of that kind hold."""

    def __init__(self, call: Record, signature: Signature, on_device: bool) -> None:
        self.call, self._signature = call, signature
        self._device = f"cuda:{call.device}" if on_device and call.device is not None else "cpu"
        self.values: list[Value] = []
        self.stored: list[tuple[Record, Any]] = []
        self._slots, self._read = 0, set[Var]()
        counts = call.positional, len(call.keywords)
        self._steps = [Step(Op.HAS_SIGNATURE, held=tuple(call.keywords), numbers=counts)]
        self._perform(call.before, is_after=False)
        require(self._read == set(signature.sizes), "a call doesn't read the graph's sizes")
        guards, self._steps = tuple(self._steps), []
        inputs = tuple(map(self._input, call.inputs, signature.arguments))
        outputs = tuple(map(self._output_of, call.outputs, signature.results))
        given = len(call.inputs), len(call.outputs)
        require(given == (len(signature.arguments), len(signature.results)), "a call doesn't suit the graph")
        order = sorted(range(len(outputs)), key=lambda position: outputs[position].is_late)
        self._output_slots = {position: self._slots + place for place, position in enumerate(order)}
        self._slots += len(outputs)
        self._perform(call.after, is_after=True)
        if (
            returned := self._value(call.returns).slot
        ) != self._slots - 1:  # A launcher returns the last slot.
            self._fill(Op.ITEM, self._fill(Op.TUPLE, numbers=(returned,)), 0)
        sizes = signature.sizes, signature.reported
        self.plan = Plan(guards, inputs, outputs, tuple(self._steps), *sizes, self._device)

    def _perform(self, steps: tuple[Record, ...], is_after: bool) -> None:
        for step in steps:
            is_anywhere = step.kind in ("constant", "stored")
            require(is_anywhere or (step.kind in _AFTER) == is_after, f"a step {step.kind} is out of place")
            subject = self._value(step.of) if hasattr(step, "of") else Value(slot=0, name="")
            if step.kind in schema.GIVING:
                self.values.append(self._give(step, subject))
            elif is_after:
                self._act(step, subject)
            else:
                self._check(step, subject)

    def _value(self, number: int, kind: type | None = None) -> Value:
        require(number < len(self.values), f"value {number} is used before it is defined")
        value = self.values[number]
        require(kind is None or issubclass(value.type or object, kind), f"{value.name} is of no known type")
        return value

    def _fill(self, op: Op, source: int = 0, held: object = None, numbers: Any = (), name: str = "") -> int:
        self._steps.append(Step(op, source, held, numbers, name))
        self._slots += 1
        return self._slots - 1

    def _derived(self, op: Op, of: Value, held: object, name: str, **known: Any) -> Value:
        return Value(slot=self._fill(op, of.slot, held, name=name), name=name, **known)

    def _require(self, op: Op, of: Value, held: object = None, *numbers: Int) -> None:
        require(all(sym.free(number) <= self._read for number in numbers), "a size is used before it is read")
        self._steps.append(Step(op, of.slot, held, numbers, of.name))

    def _give(self, step: Record, of: Value) -> Value:
        match step.kind:
            case "argument":
                require(
                    step.position < self.call.positional + len(self.call.keywords), "an argument is missing"
                )
                return Value(slot=self._fill(Op.ARGUMENT, numbers=(step.position,)), name=step.name)
            case "constant":
                return self._derived(Op.HELD, of, step.value, "a saved value", type=type(step.value))
            case "stored":
                array = conversions.restored(step, self._device)
                self.stored.append((step, array))
                return self._derived(Op.HELD, of, array, step.name, type=type(array))
            case "item":
                return self._derived(Op.ITEM, of, step.key, f"{of.name}[{step.key!r}]")
            case "attribute":
                require(step.name == "__dict__" or step.name[:2] != "__", f"it looks into {step.name!r:.40}")
                return self._derived(Op.ATTRIBUTE, of, step.name, f"{of.name}.{step.name}")
            case "length":
                return self._derived(Op.CALL, of, len, f"len({of.name})")
            case "keys":
                return self._derived(
                    Op.CALL, of, tuple if step.ordered else frozenset, f"the keys of {of.name}"
                )
            case "as_array":  # One of any library will do, and of NumPy too.
                return self._derived(Op.CALL, of, foreign.to_numpy, of.name)
            case "plain_copy":
                require(of.layout, "an array is copied before it is checked")
                dense = sym.dense_strides(of.layout.shape)  # type: ignore[union-attr]
                layout = Record(**vars(of.layout) | {"swapped": False, "aligned": True})
                layout.strides = tuple(stride * layout.dtype.itemsize for stride in dense)
                copy = importlib.import_module("tilewright.frontend.capture.inputs").plain_copy
                return self._derived(
                    Op.CALL, of, copy, of.name, type=np.ndarray, layout=layout, is_written=True
                )
            case "output":
                require(step.position in self._output_slots, "an output is missing")
                return Value(slot=self._output_slots[step.position], name="an output")
            case "tuple":
                return self._tuple(*step.items)
            case "named_tuple":
                cls = collections.namedtuple(step.name, step.fields, rename=True)  # type: ignore[misc]
                return self._derived(Op.CALL, of, functools.partial(tuple.__new__, cls), "a result")
            case "like" if step.example is not None:
                pair = self._tuple(step.of, step.example)
                return self._derived(Op.CALL, pair, conversions.imitator(self._device), "a result")
            case "like":
                return self._derived(Op.CALL, of, conversions.converter(None, self._device), "a result")
        return self._derived(Op.CALL, of, _CONVERSIONS[step.to], "a result")

    def _tuple(self, *numbers: int) -> Value:
        return Value(
            slot=self._fill(Op.TUPLE, numbers=tuple(self._value(n).slot for n in numbers)), name="a tuple"
        )

    def _act(self, step: Record, of: Value) -> None:
        if step.kind == "copy_back":
            self._fill(Op.CALL, self._tuple(step.of, step.copy).slot, lambda pair: np.copyto(*pair))
        else:
            self._fill(Op.CALL, of.slot, foreign.note_write)

    def _check(self, step: Record, of: Value) -> None:
        match step.kind:
            case "is_a" | "is_scalar":
                word = getattr(step, "type", None)
                on_device = np.ndarray if self._device == "cpu" else devices.class_of(self._device)
                of.type = step.dtype.type if word is None else values.CLASSES.get(word, on_device)
                self._require(Op.HAS_TYPE, of, of.type)
            case "is_named":
                name_of = conversions.class_namer(step.name, values.CLASSES[step.like])
                self._require(
                    Op.EQUALS, self._derived(Op.CALL, of, name_of, f"the class of {of.name}"), step.name
                )
            case "equals" if isinstance(step.value, float | np.generic):
                self._require(Op.HAS_BITS, of, step.value, np.asarray(step.value).nbytes)
            case "equals":
                self._require(Op.EQUALS, of, step.value)
            case "equals_array":
                name = f"whether {of.name} equals the array that was compiled in"
                self._require(
                    Op.EQUALS, self._derived(Op.CALL, of, conversions.comparer(step.data), name), True
                )
            case "has_key" if step.present:
                has = operator.methodcaller("__contains__", step.key)
                self._require(Op.EQUALS, self._derived(Op.CALL, of, has, f"{step.key!r} in {of.name}"), True)
            case "has_key":
                self._require(Op.LACKS_ITEM, of, step.key)
            case "lacks_attribute":
                self._require(Op.LACKS_ATTRIBUTE, of, step.name)
            case "same":
                self._require(Op.IS_SLOT, of, None, self._value(step.other).slot)
            case "different":
                self._require(Op.IS_NONE_OF, of, None, *(self._value(other).slot for other in step.others))
            case "ranks":
                group, name = self._derived(Op.HELD, of, None, ""), "the size of the default process group"
                self._require(
                    Op.EQUALS, self._derived(Op.CALL, group, conversions.ranks_in, name), step.count
                )
            case "not_negative":
                self._require(Op.NOT_NEGATIVE, of, None, step.size)
            case "equals_size":
                self._require(Op.HAS_VALUE, self._value(step.of, int), None, step.size)
            case "read_int":
                self._read_from(Op.READ_INTEGER, self._value(step.of, int), step.variable)
            case "apart" | "all_apart":
                words = [
                    w for e in step.extents for w in (self._value(e.value, np.ndarray).slot, e.start, e.end)
                ]
                first = self._value(step.extents[0].value)
                if step.kind == "apart":
                    self._require(Op.IS_APART, first, None, *words[1:])
                else:
                    self._require(Op.ARE_APART, first, None, step.count, *words)
            case _:
                self._check_array(step, self._value(step.of, np.ndarray))

    def _check_array(self, step: Record, of: Value) -> None:
        if step.kind == "read_size":
            self._read_from(Op.READ_SIZE, of, step.variable, step.axis)
        elif step.kind == "read_stride":
            require(abs(step.unit) in (1, 2, 4, 8), "a stride has no unit")
            self._read_from(Op.READ_STRIDE, of, step.variable, step.axis, step.unit)
        elif step.kind == "offset":
            self._require(Op.IS_OFFSET, of, None, self._value(step.other, np.ndarray).slot, step.bytes)
        else:
            require(len(step.shape) == len(step.strides), "an array needs a stride for each dimension")
            mask = ALIGNED | WRITEABLE * step.written
            flags, dtype = (
                mask - ALIGNED * (not step.aligned),
                step.dtype.newbyteorder() if step.swapped else step.dtype,
            )
            self._require(Op.HAS_LAYOUT, of, dtype, mask, flags, *step.shape, *step.strides)
            of.layout, of.is_written = of.layout or step, of.is_written or step.written

    def _read_from(self, op: Op, of: Value, variable: Any, *numbers: int) -> None:
        require(variable in self._signature.sizes and variable not in self._read, "a size is read in vain")
        self._require(op, of, variable, sym.static(variable.low), sym.static(variable.extent) - 1, *numbers)
        self._read.add(variable)

    def _input(self, source: Record, buffer: Buffer) -> Input:
        value, layout = self._value(source.value), self._value(source.value).layout
        if buffer.by_value:
            dtype = dtypes.F64 if value.type is float else values.SCALAR_TYPES.get(value.type)
            suits = dtype is not None and (dtype, ()) == (buffer.dtype, buffer.shape)
        elif suits := layout is not None and (layout.dtype, layout.swapped) == (buffer.dtype, False):
            strides = tuple(stride * buffer.dtype.itemsize for stride in buffer.layout)
            suits = source.window is not None or (layout.shape, layout.strides) == (buffer.shape, strides)
        require(suits, f"{value.name} doesn't suit the graph's {buffer.name}")
        return Input(value.slot, buffer.by_value, source.window or 0, source.window is not None)

    def _output_of(self, view: Record, buffer: Buffer) -> Output:
        suits = len(view.shape) == len(view.strides) and sym.product(view.shape) == sym.product(buffer.shape)
        require(suits and buffer.space == "result", f"an output doesn't suit the graph's {buffer.name}")
        is_late = self._signature.is_late(buffer)
        known = self._read.union(self._signature.reported if is_late else ())
        require(
            all(sym.free(n) <= known for n in (*view.shape, *view.strides)), "an output has unknown sizes"
        )
        return Output(buffer.dtype, view.shape, view.strides, is_late)

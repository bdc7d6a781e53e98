"""Turns a plan, whose steps hold any Python object, into a calling convention that is plain data.

What a call finds through its arguments is still fetched and checked. What the function captured is saved
as it is now. The code of an argument's methods has been compiled in, and is no longer looked at.
"""

import collections
import functools
import inspect
import operator
from collections.abc import Mapping, MutableSequence, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from tilewright import foreign
from tilewright.devices import DeviceView
from tilewright.frontend.capture import inputs, objects, results
from tilewright.ir import symbolic as sym
from tilewright.saving import captures, schema, values
from tilewright.saving.errors import SaveError
from tilewright.saving.records import Record
from tilewright.steps import ALIGNED, WRITEABLE, ArrayBytes, Op, Plan, Step
from tilewright.transport import network

_CLOSE_OVER = "Compile a function that closes over it instead"
_CONVERSIONS: dict[object, str] = {
    **{cls: values.CLASS_NAMES[cls] for cls in (bool, int, float, list, dict, collections.OrderedDict)},
    results.ONLY_ELEMENT: "scalar",
    results.COPY: "copy",
}
# Of the checks on a captured object, these may tie it to the arguments or to the graph.
_KEPT = (Op.READ_SIZE, Op.READ_STRIDE, Op.READ_INTEGER, Op.HAS_VALUE, Op.HAS_LAYOUT, Op.IS_APART)


def convention(plan: Plan) -> Record:
    describer, signature = _Describer(plan), plan.guards[0]
    before = describer.before()
    sources = [
        Record(value=describer.number(source.slot), window=source.offset if source.is_window else None)
        for source in plan.inputs
    ]
    after, returns = describer.after()
    return Record(
        positional=signature.numbers[0],
        keywords=signature.held,
        device=None if plan.device == "cpu" else int(plan.device.partition(":")[2] or 0),
        before=before,
        inputs=sources,
        outputs=[Record(shape=output.shape, strides=output.strides) for output in plan.outputs],
        after=after,
        returns=returns,
        output_names=(),
        size_names=(),
    )


class _Describer:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._captured = plan, captures.current(plan.guards)
        self._names = [step.subject for step in plan.guards if step.op.fills]
        self._code = _code_of_arguments(plan.guards, self._captured)
        layouts = (step for step in plan.guards if step.op is Op.HAS_LAYOUT)
        self._written = {step.source for step in layouts if sym.static(step.numbers[0]) & WRITEABLE}
        self._steps: list[Record] = []
        self._numbers: dict[int, int] = {}  # The number of each slot's value.
        self._count = 0
        self._example: int | None = None  # The argument whose kind of array results take.

    def number(self, slot: Any) -> int:
        """A captured value is saved when it is first needed."""
        if slot in self._code:
            raise SaveError(
                f"it uses {self._names[slot]}, which a method of an argument holds. {_CLOSE_OVER}"
            )
        if slot not in self._numbers:
            name = self._names[slot] if slot < len(self._names) else ""
            self._numbers[slot] = self._add(
                _saved(self._captured[slot], name or "a part of its result", slot in self._written)
            )
        return self._numbers[slot]

    def _add(self, record: Record) -> int:
        self._steps.append(record)
        self._count += record.kind in schema.GIVING
        return self._count - 1

    def before(self) -> list[Record]:
        guards = self._plan.guards
        viewed = {step.source for step in guards if step.op is Op.CALL and step.held is foreign.to_numpy}
        on_device = [s.source for s in guards if s.op is Op.HAS_TYPE and issubclass(s.held, DeviceView)]  # type: ignore[arg-type]
        for slot, step in captures.numbered(guards[1:]):
            if slot in self._code or (step.op not in captures.SOURCELESS and step.source in self._code):
                continue
            if slot in self._captured:
                if step.held is network.identify:
                    self._add(Record(kind="ranks", count=self._captured[slot][1]))
            elif slot is not None:
                self._numbers[slot] = self._add(self._fetch(step))
                is_example = step.held is foreign.to_numpy and on_device[:1] in ([], [slot])
                if is_example and self._example is None:
                    self._example = self.number(step.source)
            elif not (step.op is Op.HAS_TYPE and step.source in viewed) and (check := self._check(step)):
                self._add(check)
        return self._steps

    def _fetch(self, step: Step) -> Record:
        if step.op is Op.ARGUMENT:
            return Record(kind="argument", position=step.numbers[0], name=step.subject)
        of, held = self.number(step.source), step.held
        if step.op is Op.ITEM:
            return Record(kind="item", of=of, key=_value(held, f"the key of {step.subject}"))
        if step.op is Op.ATTRIBUTE:
            return Record(kind="attribute", of=of, name=held)
        if held in (tuple, frozenset):
            return Record(kind="keys", of=of, ordered=held is tuple)
        kinds: dict[object, str] = {
            len: "length",
            foreign.to_numpy: "as_array",
            inputs.plain_copy: "plain_copy",
        }
        if held in kinds:
            return Record(kind=kinds[held], of=of)
        if isinstance(held, operator.methodcaller) and (call := held.__reduce__()[1])[:1] == (
            "__contains__",
        ):
            self._add(Record(kind="has_key", of=of, key=_value(call[1], step.subject), present=True))
            return Record(kind="constant", value=True)
        raise SaveError(f"each call must ask for {step.subject}, which takes Python code. {_CLOSE_OVER}")

    def _check(self, step: Step) -> Record | None:
        held: Any = step.held
        numbers, name = step.numbers, step.subject
        if step.op is Op.NOT_NEGATIVE:
            return Record(kind="not_negative", size=numbers[0])
        if step.op is Op.ARE_APART:
            return Record(kind="all_apart", count=numbers[0], extents=self._extents(numbers[1:]))
        if step.op in (Op.IS_SLOT, Op.IS_NONE_OF, Op.IS_OFFSET):
            return self._relation(step)
        if step.source in self._captured and step.op not in _KEPT:
            return None
        of = self.number(step.source)
        match step.op:
            case Op.HAS_TYPE:
                return _type_check(of, held, name)
            case Op.IS | Op.EQUALS if isinstance(held, np.ndarray | ArrayBytes):
                data = held.array if isinstance(held, ArrayBytes) else held
                return Record(kind="equals_array", of=of, data=data)
            case Op.IS | Op.EQUALS | Op.HAS_BITS:
                return Record(kind="equals", of=of, value=_value(held, name))
            case Op.HAS_VALUE:
                return Record(kind="equals_size", of=of, size=numbers[0])
            case Op.LACKS_ITEM:
                return Record(kind="has_key", of=of, key=_value(held, f"a key of {name}"), present=False)
            case Op.LACKS_ATTRIBUTE:
                return Record(kind="lacks_attribute", of=of, name=held)
            case Op.READ_SIZE:
                return Record(kind="read_size", of=of, variable=held, axis=numbers[2])
            case Op.READ_STRIDE:
                return Record(kind="read_stride", of=of, variable=held, axis=numbers[2], unit=numbers[3])
            case Op.READ_INTEGER:
                return Record(kind="read_int", of=of, variable=held)
            case Op.HAS_LAYOUT:
                flags, sizes = sym.static(numbers[1]), numbers[2:]
                layout = {"shape": sizes[: len(sizes) // 2], "strides": sizes[len(sizes) // 2 :]}
                traits = {"aligned": bool(flags & ALIGNED), "written": bool(flags & WRITEABLE)}
                return Record(kind="layout", of=of, dtype=held, swapped=not held.isnative, **traits, **layout)
            case Op.IS_APART:
                return Record(kind="apart", extents=self._extents((step.source, *numbers)))
        raise SaveError(f"the format lacks its check of {name}")

    def _extents(self, words: Sequence[Any]) -> list[Record]:
        triples = zip(map(self.number, words[::3]), words[1::3], words[2::3], strict=True)
        return [Record(value=value, start=start, end=end) for value, start, end in triples]

    def _relation(self, step: Step) -> Record | None:
        others: Sequence[Any] = step.numbers[:1] if step.op is Op.IS_OFFSET else step.numbers
        passed = [slot for slot in others if slot not in self._captured and slot not in self._code]
        is_passed = step.source not in self._captured
        if is_passed and passed:
            of, numbers = self.number(step.source), [*map(self.number, passed)]
            if step.op is Op.IS_NONE_OF:
                return Record(kind="different", of=of, others=numbers)
            if step.op is Op.IS_SLOT:
                return Record(kind="same", of=of, other=numbers[0])
            return Record(kind="offset", of=of, other=numbers[0], bytes=step.numbers[1])
        other = self._names[others[0]]
        if step.op is Op.IS_OFFSET:
            raise SaveError(
                f"{step.subject} shares memory with {other}, and a file has "
                "its own copy of what is captured. Pass both as arguments"
            )
        if step.op is Op.IS_SLOT and (is_passed or passed):
            raise SaveError(
                f"{step.subject} and {other} are one object, both captured and passed. Pass a copy"
            )
        return None

    def after(self) -> tuple[list[Record], int]:
        self._steps, outputs, slot = [], self._plan.outputs, len(self._names) - 1
        for position in sorted(range(len(outputs)), key=lambda position: outputs[position].is_late):
            self._numbers[slot := slot + 1] = self._add(Record(kind="output", position=position))
        tuples: dict[int, Any] = {}
        for slot, step in enumerate(self._plan.epilogue, slot + 1):  # noqa: B020
            if step.op is Op.HELD:
                self._captured[slot] = step.held
            elif step.op is Op.TUPLE:
                tuples[slot] = items = [*map(self.number, step.numbers)]
                self._numbers[slot] = self._add(Record(kind="tuple", items=items))
            elif step.held is inputs.copy_back:
                self._add(Record(kind="copy_back", of=tuples[step.source][0], copy=tuples[step.source][1]))
            elif step.held is foreign.note_write:
                if step.source not in self._captured:
                    self._add(Record(kind="note_write", of=self.number(step.source)))
            elif step.held is results.ONLY_ITEM:
                self._numbers[slot] = tuples[step.source][0]
            elif step.held is tuple:
                self._numbers[slot] = self.number(step.source)
            else:
                self._numbers[slot] = self._add(self._conversion(step.held, self.number(step.source)))
        return self._steps, self.number(slot)

    def _conversion(self, convert: Any, of: int) -> Record:
        if convert in _CONVERSIONS:
            return Record(kind="convert", of=of, to=_CONVERSIONS[convert])
        if isinstance(convert, foreign.Converter):
            return Record(kind="like", of=of, example=self._example)
        if isinstance(convert, functools.partial) and convert.func is objects.record:
            return Record(kind="convert", of=of, to="namespace")
        if isinstance(convert, functools.partial) and hasattr(cls := convert.args[0], "_fields"):
            return Record(kind="named_tuple", of=of, name=cls.__name__, fields=cls._fields)
        raise SaveError(f"the format can't describe how {convert!r} makes its result")


def _code_of_arguments(guards: Sequence[Step], captured: Mapping[int, object]) -> set[int]:
    """The slots of arguments' classes and methods, and of all that is reached through those."""
    classes: dict[int | None, object] = {s.source: s.held for s in guards if s.op is Op.HAS_TYPE}

    def is_code(slot: int, owner: int, name: Any) -> bool:
        is_static = isinstance(inspect.getattr_static(classes.get(owner), name, None), staticmethod)
        return is_static or name == "__class__" or classes.get(slot) in (MethodType, BuiltinFunctionType)

    code: set[int] = set()
    for slot, step in captures.numbered(guards):
        if slot is not None and slot not in captured and step.op is not Op.ARGUMENT:
            is_own = step.op is Op.ATTRIBUTE and is_code(slot, step.source, step.held)
            code.update([slot] * (is_own or step.source in code))
    return code


def _type_check(of: int, cls: type, name: str) -> Record:
    if cls in values.CLASS_NAMES or issubclass(cls, DeviceView):
        return Record(kind="is_a", of=of, type=values.CLASS_NAMES.get(cls, "device_array"))
    if cls in values.SCALAR_TYPES:
        return Record(kind="is_scalar", of=of, dtype=values.SCALAR_TYPES[cls])
    if issubclass(cls, FunctionType | MethodType | functools.partial | np.generic):
        raise SaveError(f"{name} is a {cls.__name__}, which a file can't describe. {_CLOSE_OVER}")
    likenesses = (("tuple", tuple), ("dict", Mapping), ("list", MutableSequence), ("namespace", object))
    like = next(word for word, base in likenesses if issubclass(cls, base))
    return Record(kind="is_named", of=of, name=cls.__name__, like=like)


def _value(value: object, name: str, way_out: str = _CLOSE_OVER) -> object:
    try:
        values.described(value)
    except SaveError as error:
        raise SaveError(f"{name} is or holds {error}, which a file can't describe. {way_out}") from None
    return value


def _saved(value: Any, name: str, is_written: bool) -> Record:
    if not isinstance(value, np.ndarray):
        return Record(kind="constant", value=_value(value, name, "Leave it out of the result"))
    if not (value.flags.aligned and value.dtype.isnative):
        raise SaveError(f"{name} is unaligned or byte-swapped. Capture a plain copy of it")
    _value(value.dtype, name, "Leave it out of the result")
    layout = {"shape": value.shape, "strides": value.strides, "on_device": isinstance(value, DeviceView)}
    return Record(kind="stored", name=name, data=captures.contents(value), written=is_written, **layout)

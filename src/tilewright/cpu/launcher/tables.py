"""Tables of steps in the form that the generated launcher reads."""

import array
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tilewright.backend import Hosted, Native
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int, Sym
from tilewright.steps import Input, Op, Output, Plan, Step

# A table is int64 words: a header, and then each step's fields, followed by its numbers. Where a step
# is symbolic, each number is two words: a register, and a constant to add to it.
STEPS, GUARDS, ROOM, HEADER_WORDS = range(4)
OP, SOURCE, HELD, COUNT, IS_SYMBOLIC, NUMBERS = range(6)
# A call needs a word for every step in each of its lists, and then room for the numbers of one step.
LISTS = 4

_READS = (Op.READ_SIZE, Op.READ_STRIDE, Op.READ_INTEGER, Op.READ_REPORTED)


class Table(NamedTuple):
    """`words` holds addresses, and `owners` keeps what they point at alive."""

    words: bytes
    owners: object


class _Encoder:
    """Steps that read or compute an integer put it in the next register. The first register holds zero."""

    def __init__(self) -> None:
        self.words = array.array("q", [0] * HEADER_WORDS)
        self._registers: dict[Int, int] = {0: 0}
        self._most_numbers = 0

    def add(self, step: Step) -> None:
        is_symbolic = any(isinstance(number, Sym) for number in step.numbers)
        numbers = [word for n in step.numbers for word in self._operand(n)] if is_symbolic else step.numbers
        fields = (step.op, step.source, id(step.held), len(step.numbers), is_symbolic)
        self.words.extend((*fields, *map(sym.static, numbers)))
        self.words[STEPS] += 1
        self._most_numbers = max(self._most_numbers, len(step.numbers))
        self.words[ROOM] = LISTS * (self.words[STEPS] + 1) + self._most_numbers
        if step.op in _READS:
            assert isinstance(step.held, sym.Var)
            self._registers[step.held] = len(self._registers)

    def _operand(self, value: Int) -> tuple[int, int]:
        constant = sym.terms(value).get((), 0)
        if (rest := value - constant) not in self._registers:
            self.add(_last_operation(rest))
            self._registers[rest] = len(self._registers)
        return self._registers[rest], constant


def _last_operation(value: Int) -> Step:
    """The step that computes `value` from simpler formulas."""
    if isinstance(value, sym.Pair):
        op = Op.MINIMUM if isinstance(value, sym.Minimum) else Op.FLOOR_DIVIDE
        return Step(op, numbers=(value.left, value.right))
    assert isinstance(value, sym.Sum), f"no step reads {value}"
    (first, *others), coefficient = value.items[0]
    factor = sym.product(others) * coefficient
    return Step(Op.MULTIPLY_ADD, numbers=(first, factor, value - first * factor))


def _encode(guards: Sequence[Step], rest: Sequence[Step], code: object = None) -> Table:
    encoder = _Encoder()
    for step in guards:
        encoder.add(step)
    encoder.words[GUARDS] = encoder.words[STEPS]
    for step in rest:
        encoder.add(step)
    return Table(encoder.words.tobytes(), (guards, rest, code))


def _bytes(output: Output) -> Int:
    return sym.product(output.shape) * output.dtype.itemsize


def _allocation(output: Output) -> Step:
    return Step(Op.ALLOCATE, held=output.dtype, numbers=(_bytes(output), *output.shape, *output.strides))


def _passing(source: Input) -> Step:
    return Step(Op.PASS_SCALAR if source.is_scalar else Op.PASS_ARRAY, source.slot, numbers=(source.offset,))


def computing(guards: Sequence[Step]) -> Table:
    """A table that runs nothing, and returns the last slot that `guards` fill."""
    return _encode(guards, [])


def answering(guards: Sequence[Step], answer: object) -> Table:
    """A table that runs nothing, and returns `answer` for calls that pass `guards`."""
    return _encode(guards, [Step(Op.HELD, held=answer)])


def fetching(guards: Sequence[Step], *slots: int) -> Table:
    """A table that runs nothing, and returns a tuple of what `guards` put in `slots`."""
    return _encode(guards, [Step(Op.TUPLE, numbers=slots)])


def running(plan: Plan, executor: Native | Hosted) -> Table:
    """A table that makes the whole call."""
    return _calling_python(plan, executor) if callable(executor) else _calling_native(plan, executor)


def _calling_python(plan: Plan, executor: Hosted) -> Table:
    first = sum(step.op.fills for step in plan.guards)
    call = first + len(plan.sizes)
    steps = [Step(Op.INTEGER, numbers=(size,)) for size in plan.sizes]
    steps.append(Step(Op.TUPLE, numbers=(*(source.slot for source in plan.inputs), *range(first, call))))
    steps.append(Step(Op.CALL, call, executor))

    def shifted(slot: Int) -> int:
        return (slot := sym.static(slot)) + (slot >= first) * (len(plan.sizes) + 2)

    places = sorted(range(len(plan.outputs)), key=lambda place: plan.outputs[place].is_late)
    steps += (Step(Op.ITEM, call + 1, place) for place in places)
    for step in plan.epilogue:
        numbers = tuple(map(shifted, step.numbers)) if step.op is Op.TUPLE else step.numbers
        steps.append(step._replace(source=shifted(step.source), numbers=numbers))
    return _encode(plan.guards, steps)


def _calling_native(plan: Plan, executable: Native) -> Table:
    slots = itertools.count(sum(step.op.fills for step in plan.guards))
    steps = [_passing(source) for source in plan.inputs]
    for output in plan.outputs:
        steps += (
            [Step(Op.PASS_NULL)] if output.is_late else [_allocation(output), _passing(Input(next(slots)))]
        )
    numbers = (executable.address, executable.workspace_bytes)
    steps.append(Step(Op.RUN, held=tuple(executable.errors), numbers=(*numbers, *plan.sizes)))

    first_reported = len(plan.inputs) + len(plan.outputs) + 1 + len(plan.sizes)
    for place, variable in enumerate(plan.reported, first_reported):
        steps.append(Step(Op.READ_REPORTED, held=variable, numbers=(place,)))
    for place, output in enumerate(plan.outputs, len(plan.inputs)):
        if output.is_late:
            steps += [_allocation(output), Step(Op.COPY_LATE, next(slots), numbers=(place, _bytes(output)))]
    return _encode(plan.guards, [*steps, *plan.epilogue], executable)

"""Tables of steps in the form that the generated launcher reads."""

import array
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from tilewright.steps import Input, Op, Output, Plan, Step

# A table is int64 words: a header, and then each step's fields, followed by its numbers.
STEPS, GUARDS, HEADER_WORDS = range(3)
OP, SOURCE, HELD, COUNT, NUMBERS = range(5)


class Executable(Protocol):
    """Native code: `int64 main(void **frame)`, which returns 0, or k to raise `errors[k - 1]`."""

    @property
    def address(self) -> int: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def releases_gil(self) -> bool: ...
    @property
    def errors(self) -> Sequence[tuple[type[Exception], str]]: ...


class Table(NamedTuple):
    """`words` holds addresses, and `owners` keeps what they point at alive."""

    words: bytes
    owners: object


def _encode(guards: Sequence[Step], rest: Sequence[Step], code: object = None) -> Table:
    steps = (*guards, *rest)
    words = array.array("q", (len(steps), len(guards)))
    for step in steps:
        words.extend((step.op, step.source, id(step.held), len(step.numbers), *step.numbers))
    return Table(words.tobytes(), (steps, code))


def _allocation(output: Output) -> Step:
    size = math.prod(output.shape) * output.dtype.itemsize
    return Step(Op.ALLOCATE, held=output.dtype, numbers=(size, *output.shape, *output.strides))


def answering(guards: Sequence[Step], answer: object) -> Table:
    """A table that runs nothing, and returns `answer` for calls that pass `guards`."""
    return _encode(guards, [Step(Op.HELD, held=answer)])


def running(plan: Plan, executable: Executable) -> Table:
    """A table that makes the whole call."""
    steps = [_allocation(output) for output in plan.outputs]
    first = sum(step.op.fills for step in plan.guards)
    for slot, is_scalar, offset in (*plan.inputs, *(Input(first + k) for k in range(len(plan.outputs)))):
        steps.append(Step(Op.PASS_SCALAR if is_scalar else Op.PASS_ARRAY, slot, numbers=(offset,)))
    numbers = (executable.address, executable.workspace_bytes, executable.releases_gil)
    steps.append(Step(Op.RUN, held=tuple(executable.errors), numbers=numbers))
    return _encode(plan.guards, [*steps, *plan.epilogue], executable)

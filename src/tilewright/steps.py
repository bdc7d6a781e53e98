"""A call as a table of steps: what the front end writes and a launcher runs.

A step fills the next slot with a Python object, or checks the object in an earlier slot, its `source`.
`held` is an object that the table keeps. `numbers` are integers, which may be formulas over the
variables that earlier steps have read.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilewright.ir.dtypes import Array, DType
from tilewright.ir.symbolic import Int, Var, static

# Bits of NumPy's array flags.
ALIGNED, WRITEABLE = 0x100, 0x400


class ArrayBytes(bytes):
    """An array whose contents a program is specialised on, in a form that a step can compare."""

    @staticmethod
    def of(array: Array) -> "ArrayBytes":
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return ArrayBytes(f"{array.dtype.name} {' '.join(map(str, array.shape))};".encode() + array.tobytes())

    @property
    def array(self) -> Array:
        header, _, contents = self.partition(b";")
        dtype, *shape = header.decode().split()
        return np.frombuffer(contents, dtype).reshape(tuple(map(int, shape))).copy()


class Op(enum.IntEnum):
    # Steps that fill a slot.
    ARGUMENT = enum.auto()  # numbers: its position, with keyword arguments last
    HELD = enum.auto()  # held
    ITEM = enum.auto()  # source[held]
    ATTRIBUTE = enum.auto()  # getattr(source, held)
    CALL = enum.auto()  # held(source)
    TUPLE = enum.auto()  # numbers: the slots of its items
    INTEGER = enum.auto()  # numbers: its value
    FROM_DLPACK = enum.auto()  # as TO_DLPACK, with the slot of the memory's owner before the codes
    TO_DLPACK = enum.auto()  # held: dtypes; numbers: a library's function, then the dtypes' codes
    ALLOCATE = enum.auto()  # held: the dtype; numbers: the size in bytes, the shape, the strides

    # Steps that give the variable `held` a value, clamped to the range that their first two numbers give.
    # A value out of range then fails the check that follows.
    READ_SIZE = enum.auto()  # further numbers: the axis
    READ_STRIDE = enum.auto()  # further numbers: the axis, and what to divide its bytes by
    READ_INTEGER = enum.auto()

    # Checks. Strides and addresses count bytes.
    HAS_SIGNATURE = enum.auto()  # held: the keywords; numbers: the counts of positional and keyword arguments
    IS = enum.auto()  # source is held
    IS_SLOT = enum.auto()  # numbers: a slot that holds the same object
    IS_NONE_OF = enum.auto()  # numbers: slots that hold other objects
    HAS_TYPE = enum.auto()  # type(source) is held
    EQUALS = enum.auto()  # source has the type of held, and equals it
    HAS_BITS = enum.auto()  # a scalar of held's type has held's bits; numbers: their size in bytes
    HAS_VALUE = enum.auto()  # numbers: what a Python int must equal
    NOT_NEGATIVE = enum.auto()  # numbers: a condition on sizes
    LACKS_ITEM = enum.auto()  # held not in source
    LACKS_ATTRIBUTE = enum.auto()  # not hasattr(source, held)
    HAS_LAYOUT = enum.auto()  # held: the dtype; numbers: a mask, the flags under it, the shape, the strides
    IS_OFFSET = enum.auto()  # numbers: another array's slot, and this array's address less that one's
    IS_APART = enum.auto()  # numbers: this array's (start, end), then (slot, start, end) of each other one
    ARE_APART = enum.auto()  # numbers: n, then (slot, start, end) of arrays, of which the first n meet none

    # Steps that a back end adds, to run its code on the addresses passed so far.
    PASS_ARRAY = enum.auto()  # numbers: how far from the array's first element the buffer starts
    PASS_SCALAR = enum.auto()
    PASS_NULL = enum.auto()  # in place of a late result
    RUN = enum.auto()  # held: its errors; numbers: its address, its workspace, the sizes
    READ_REPORTED = enum.auto()  # held: a variable; numbers: its place in the frame
    COPY_LATE = enum.auto()  # numbers: the place in the frame of the array's contents, and their size

    # Steps by which a back end works out formulas, from their numbers a, b and c.
    MULTIPLY_ADD = enum.auto()
    FLOOR_DIVIDE = enum.auto()
    MINIMUM = enum.auto()

    @property
    def fills(self) -> bool:
        return self <= Op.ALLOCATE


class Step(NamedTuple):
    """`subject` says what the step is about in the user's terms, such as `layers[0].weight`."""

    op: Op
    source: int = 0
    held: object = None
    numbers: tuple[Int, ...] = ()
    subject: str = ""

    def expectation(self) -> str:
        """What a call that fails at this step should have been like."""
        match self.op:
            case Op.HAS_SIGNATURE:
                keywords = f" and the keywords {self.held}" if self.held else " and no keywords"
                return f"it takes {self.numbers[0]} positional arguments{keywords}"
            case Op.HAS_TYPE:
                return f"{self.subject} must be of type {getattr(self.held, '__name__', self.held)}"
            case Op.EQUALS | Op.HAS_BITS:
                return f"{self.subject} must be {self.held!r}"
            case Op.HAS_VALUE:
                return f"{self.subject} must equal {self.numbers[0]}, within the range of the example"
            case Op.NOT_NEGATIVE:
                return f"its sizes must satisfy {self.numbers[0]} >= 0"
            case Op.HAS_LAYOUT:
                flags, sizes = static(self.numbers[1]), self.numbers[2:]
                shape, strides = sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]
                kind = "a writeable" if flags & WRITEABLE else "an aligned" if flags else "an unaligned"
                return (
                    f"{self.subject} must be {kind} {self.held} array of shape {shape} and strides {strides}"
                )
            case Op.ITEM | Op.ATTRIBUTE:
                return f"{self.subject} is missing"
            case Op.IS_OFFSET | Op.IS_APART:
                return f"{self.subject} must overlap the other arrays just as it did"
            case Op.ARE_APART:
                return f"{self.subject} and the other arrays that it writes must overlap no other"
        return f"{self.subject} has changed"


class Input(NamedTuple):
    """Where a call finds an argument of the graph: in a scalar object, or in an array.

    An array that `is_window` shows part of the argument, which starts `offset` bytes from it.
    """

    slot: int
    is_scalar: bool = False
    offset: int = 0
    is_window: bool = False


class Output(NamedTuple):
    """An array that a call makes for one of the graph's results. `strides` count bytes.

    The shape of one that `is_late` is known only after the computation.
    """

    dtype: DType
    shape: tuple[Int, ...]
    strides: tuple[Int, ...]
    is_late: bool = False


@dataclass(frozen=True)
class Plan:
    """Everything about a call but the computation.

    `guards` find the `inputs` and the `sizes`, and check that the call is like the traced one. The next
    slots hold the `outputs`, late ones last. The computation tells the `reported` variables, and then
    `epilogue` fills the slots that follow: the last is the return value. `device` is where the inputs are.
    """

    guards: tuple[Step, ...]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    epilogue: tuple[Step, ...]
    sizes: tuple[Var, ...] = ()
    reported: tuple[Var, ...] = ()
    device: str = "cpu"

    @property
    def written(self) -> set[str]:
        """The arrays that a call writes in place, in the user's terms."""
        layouts = (step for step in self.guards if step.op is Op.HAS_LAYOUT)
        return {step.subject for step in layouts if static(step.numbers[0]) & WRITEABLE}

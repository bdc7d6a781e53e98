"""What the simulator reports of a program that real hardware would run wrongly, or not at all."""

from typing import Literal, TypeAlias

from tilewright.errors import Location
from tilewright.ir.statements import Statement
from tilewright.npu.isa import Await, Flag, Instruction, Region, SetFlag, Signal, Window

Kind: TypeAlias = Literal[
    "race",
    "missing barrier",
    "deadlock",
    "doubled flag",
    "unpaired flag",
    "overflow",
    "misalignment",
    "overrun",
    "copy limit",
    "unwritten read",
    "overwritten tile",
    "illegal instruction",
]


class SimulationError(Exception):
    """A fault in compiled code. `statement` is where it showed, and `location` is the user's line."""

    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(kind, message)
        self.kind, self.message = kind, message
        self.statement: Statement | None = None
        self.location: Location | None = None
        self.place = ""

    def blame(self, statement: Statement, location: Location | None, place: str) -> None:
        """The first to blame is the innermost, and knows best."""
        if self.statement is None:
            self.statement, self.location, self.place = statement, location, place

    def __str__(self) -> str:
        where = f" at `{spelled(self.statement)}` in {self.place}" if self.statement else ""
        text = f"{self.kind}{where}: {self.message}"
        return self.location.describe(text) if self.location else text


def spelled(statement: Statement) -> str:
    def name(operand: object) -> str:
        if isinstance(operand, Window):
            return f"{operand.tile.name}@{operand.tile.memory}:{operand.tile.address}"
        return operand.buffer.name if isinstance(operand, Region) else "scalar"

    match statement:
        case Instruction(opcode, target, sources):
            return f"{name(target)} = {opcode.name}({', '.join(map(name, sources))})"
        case Flag(source, target, number):
            return f"{'set' if isinstance(statement, SetFlag) else 'wait'} {source}->{target} {number}"
        case Signal(channel) | Await(channel):
            return f"{type(statement).__name__.lower()} {channel}"
    return f"scalar {type(statement).__name__.lower()}"


def cited(statement: Statement) -> str:
    """The other statement of a fault that takes two."""
    location = getattr(statement, "location", None)
    return f"`{spelled(statement)}`" + (f" ({location})" if location else "")

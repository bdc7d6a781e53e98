"""A function's bytecode, cut wherever a value goes somewhere. It needs no source."""

from __future__ import annotations

import dis
import functools
import itertools
from dataclasses import dataclass, field
from types import CodeType

from tilewright.errors import Location

# The instructions by which a value goes anywhere.
EFFECTS = ("STORE_", "POP_TOP", "POP_JUMP", "JUMP_IF", "FOR_ITER", "YIELD", "RETURN_VALUE")


@dataclass(eq=False)
class Statement:
    code: CodeType
    instructions: list[dis.Instruction] = field(default_factory=list)

    @functools.cached_property
    def places(self) -> set[Location]:
        lines = (step.positions and step.positions.lineno for step in self.instructions)
        return {Location(self.code.co_filename, line) for line in lines if line}

    def names(self, *kinds: str) -> set[str]:
        """The operands of the instructions whose names contain one of `kinds`."""
        steps = (step for step in self.instructions if any(kind in step.opname for kind in kinds))
        operands = (step.argval for step in steps if step.opname != "LOAD_CONST")
        return {name for operand in operands for name in (operand if type(operand) is tuple else [operand])}

    def ends_with(self, *kinds: str) -> bool:
        return all(
            step.opname.startswith(kinds) for step in self.instructions if step.opname.startswith(EFFECTS)
        )

    @property
    def skipped(self) -> list[Statement] | None:
        """The body of an `if` with no `else`, if this is its test and that body has no jumps of its own."""
        last = self.instructions[-1]
        if not last.opname.startswith("POP_JUMP") or last.argval < last.offset:
            return None
        own = (other for other in statements(self.code) if other.code is self.code)
        body = [other for other in own if last.offset < other.instructions[0].offset < last.argval]
        steps = (step for other in body for step in other.instructions)
        return None if any("JUMP" in step.opname or step.offset >= last.argval for step in steps) else body

    def reads_from(self, other: Statement) -> bool:
        """Whether it loads a variable that `other` stores."""
        kinds = ("DEREF", "GLOBAL", "FAST") if self.code is other.code else ("DEREF", "GLOBAL")
        return any(self.names(f"LOAD_{kind}") & other.names(f"STORE_{kind}") for kind in kinds)


@functools.lru_cache(maxsize=256)
def statements(code: CodeType) -> list[Statement]:
    """Those of this code, and of the code nested in it."""
    found, is_copied = [Statement(code)], False
    for step, following in itertools.pairwise([*dis.get_instructions(code), None]):
        assert step is not None
        found[-1].instructions.append(step)
        # After `a, b = ...` has stored one value, or `:=` a copy, another is still on its way.
        goes_on = step.opname.startswith("STORE_") and (
            is_copied or (following and following.opname.startswith("STORE_"))
        )
        if following and step.opname.startswith(EFFECTS) and not goes_on:
            found.append(Statement(code))
        is_copied = step.opname == "COPY"
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*found, *itertools.chain.from_iterable(map(statements, nested))]

"""The instruction level: what lowering selects, scheduling orders, and both PTO and the simulator take."""

from tilewright.npu.isa.instructions import (
    Await,
    Barrier,
    Flag,
    Instruction,
    SetFlag,
    Signal,
    WaitFlag,
    instruction,
    supports,
)
from tilewright.npu.isa.opcodes import CONVERSIONS, OPCODES, PIPES, Opcode, Pipe
from tilewright.npu.isa.operands import (
    BLOCK_BYTES,
    FRACTAL,
    Operand,
    Region,
    Register,
    Tile,
    Window,
    new_mask,
    new_window,
)
from tilewright.npu.isa.routines import Body, CoreKind, Routine
from tilewright.npu.isa.timing import cycles

__all__ = [
    "BLOCK_BYTES",
    "CONVERSIONS",
    "FRACTAL",
    "OPCODES",
    "PIPES",
    "Await",
    "Barrier",
    "Body",
    "CoreKind",
    "Flag",
    "Instruction",
    "Opcode",
    "Operand",
    "Pipe",
    "Region",
    "Register",
    "Routine",
    "SetFlag",
    "Signal",
    "Tile",
    "WaitFlag",
    "Window",
    "cycles",
    "instruction",
    "new_mask",
    "new_window",
    "supports",
]

"""How long one instruction keeps its pipe busy, when nothing else competes for memory."""

import math
from collections.abc import Callable

from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import F32
from tilewright.ir.expressions import Expr
from tilewright.ir.symbolic import Int
from tilewright.npu.costs import key_of
from tilewright.npu.isa.instructions import Instruction
from tilewright.npu.isa.operands import BLOCK_BYTES, FRACTAL, Operand, Region, Window
from tilewright.npu.machines import Ascend

PARTIAL_REPEAT_CYCLES = 16
CUBE_START_CYCLES = 6


def _likely(value: Int) -> int:
    high = sym.bounds(value)[1]
    return int(high) if high < sym.LARGEST_SIZE else sym.typical(value)


def cycles(instruction: Instruction, machine: Ascend, size: Callable[[Int], int] = _likely) -> float:
    """`size` gives the value of each run-time size. By default windows are taken to be full."""
    measured = machine.costs.by_key
    if measured and (key := key_of(description(instruction, size))) in measured:
        return measured[key]
    return _modelled(instruction, machine, size)


def description(instruction: Instruction, size: Callable[[Int], int] = _likely) -> str:
    """All that an instruction's cost depends on, which leaves out offsets and addresses."""

    def of(operand: Operand) -> str:
        if isinstance(operand, Expr):
            return str(operand.dtype)
        where, strides = (
            (operand.tile.memory, (operand.pitch, 1))
            if isinstance(operand, Window)
            else ("GM", operand.strides)
        )
        steps = (
            f"{size(count)}:{size(stride)}" for count, stride in zip(operand.shape, strides, strict=True)
        )
        return f"{where} {operand.dtype}[{', '.join(steps)}]"

    name = "chained " * instruction.chained + instruction.opcode.name
    return f"{of(instruction.target)} = {name}({', '.join(map(of, instruction.sources))})"


def _modelled(instruction: Instruction, machine: Ascend, size: Callable[[Int], int]) -> float:
    costs, opcode = machine.costs, instruction.opcode
    places = [place for place in instruction.operands if isinstance(place, Window | Region)]
    windows = [place for place in places if isinstance(place, Window)]
    if opcode.pipe == "S":
        return costs.scalar_cycles if windows else costs.scalar_memory_cycles
    shapes = [(size(window.rows), size(window.columns)) for window in windows]
    if opcode.pipe == "M":
        (m, n), k, dtype = shapes[0], shapes[-1][0], windows[-1].dtype
        steps = math.ceil(m / FRACTAL) * math.ceil(n / FRACTAL) * math.ceil(k * dtype.itemsize / BLOCK_BYTES)
        return CUBE_START_CYCLES + steps * (2 if dtype == F32 else 1)
    if opcode.pipe == "V":
        sized = zip(windows, shapes, strict=True)
        repeats = max(_repeats(window, *shape, machine) for window, shape in sized)
        partial = PARTIAL_REPEAT_CYCLES if repeats % 1 else 0
        starting = 0 if instruction.chained else opcode.fixed_cycles + partial
        return starting + opcode.repeat_cycles * math.ceil(repeats)
    rows, columns = shapes[0][:: -1 if windows[0].tile.transposed else 1]
    rate = {
        "GM->UB": costs.load_bytes_per_cycle,
        "GM->L1": costs.l1_load_bytes_per_cycle,
        "L1->L0A": costs.left_bytes_per_cycle,
        "L1->L0B": costs.right_bytes_per_cycle,
        "UB->GM": costs.store_bytes_per_cycle,
        "UB->L1": costs.between_cores_bytes_per_cycle,
        "L0C->GM": costs.drain_bytes_per_cycle,
        "L0C->UB": costs.between_cores_bytes_per_cycle,
    }[instruction.path]
    run = sym.round_up(columns * places[0].dtype.itemsize, BLOCK_BYTES) / rate
    return costs.copy_cycles + rows * (max(run, costs.run_cycles) if "GM" in instruction.path else run)


def _repeats(window: Window, rows: int, columns: int, machine: Ascend) -> float:
    """Rows with gaps between them can't share a repeat."""
    per_row = columns * window.dtype.itemsize / machine.vector_bytes
    return rows * per_row if columns == window.pitch else (rows - 1) * math.ceil(per_row) + per_row

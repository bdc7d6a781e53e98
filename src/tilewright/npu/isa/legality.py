"""Whether a chip can run an instruction at all: its types, data paths, shapes and copy fields."""

import math
from collections.abc import Callable, Iterator

from tilewright.ir import dtypes
from tilewright.ir.dtypes import BF16, F16, F32, I32, U8, DType
from tilewright.ir.expressions import Expr
from tilewright.ir.symbolic import Int
from tilewright.npu.isa.instructions import Instruction
from tilewright.npu.isa.opcodes import CONVERSIONS
from tilewright.npu.isa.operands import BLOCK_BYTES, Operand, Region, Window
from tilewright.npu.machines import Ascend

# The vector pipe has only UB.
_PATHS = {
    "load": ("GM->UB", "GM->L1"),
    "store": ("UB->GM", "UB->L1"),
    "extract": ("L1->L0A", "L1->L0B"),
    "drain": ("L0C->GM", "L0C->UB"),
    "read": ("UB", "GM"),
    "write": ("UB", "GM"),
    "matmul": ("L0A->L0B->L0C",),
    "matmul_add": ("L0C->L0A->L0B->L0C",),
}
BETWEEN_CORES = ("UB->L1", "L0C->UB")


def unsupported(instruction: Instruction, machine: Ascend) -> Iterator[str]:
    """What is wrong with its operands, whatever their sizes."""
    opcode, operands = instruction.opcode, instruction.operands
    if [shape == "s" for shape in opcode.shapes] != [isinstance(operand, Expr) for operand in operands]:
        yield f"its operands don't have the form {opcode.form}"
        return
    path = instruction.path
    exists = path in _PATHS[opcode.name] if opcode.name in _PATHS else set(path.split("->")) == {"UB"}
    if not exists or (path in BETWEEN_CORES and not machine.exchanges_directly):
        yield f"{machine.name} has no {opcode.name} along {path}"
    if instruction.chained and not machine.fuses_vectors:
        yield f"{machine.name} can't keep vectors in registers"
    types = tuple(operand.dtype for operand in operands)
    main = types[2] if opcode.name in ("select", "matmul_add") else types[1]
    if main not in opcode.types[machine.processor] or types not in _signatures(instruction, main):
        yield f"{machine.name} has no {types[0]} = {opcode.name}({', '.join(map(str, types[1:]))})"


def _signatures(instruction: Instruction, main: DType) -> list[tuple[DType, ...]]:
    sums = F32 if dtypes.is_float(main) else I32
    match instruction.opcode.name:
        case "convert":
            return [(target, main) for target in CONVERSIONS[main]]
        case "drain":
            return [(target, main) for target in ((F32, F16, BF16) if main == F32 else (I32,))]
        case "matmul":
            return [(sums, main, main)]
        case "matmul_add":
            return [(sums, sums, main, main)]
        case "load" | "store":
            # A copy only moves bits.
            return [(same, main) for same in dtypes.SUPPORTED if same.itemsize == main.itemsize]
    return [tuple(U8 if shape == "rb" else main for shape in instruction.opcode.shapes)]


def mismatched(instruction: Instruction, size: Callable[[Int], int]) -> Iterator[str]:
    """Where the operands' shapes disagree."""

    def shape_of(operand: Operand) -> tuple[int, ...]:
        sizes = () if isinstance(operand, Expr) else tuple(map(size, operand.shape))
        return math.prod(sizes[:-1]), math.prod(sizes[-1:])

    shapes = list(map(shape_of, instruction.operands))
    forms = [{"g": "rc", "s": "11"}.get(form, form) for form in instruction.opcode.shapes]
    pairs = [
        pair for form, shape in zip(forms, shapes, strict=True) for pair in zip(form, shape, strict=True)
    ]
    known = dict(pairs) | {"1": 1}
    if "c" in known:
        known["b"] = -(-known["c"] // 8)
    if any(known[letter] != value for letter, value in pairs):
        yield f"the shapes {', '.join(map(str, shapes))} don't have the form {instruction.opcode.form}"


def beyond_copy_fields(
    instruction: Instruction, machine: Ascend, size: Callable[[Int], int]
) -> Iterator[str]:
    """What no single copy can express."""
    places = {type(operand): operand for operand in instruction.operands}
    window, region = places.get(Window), places.get(Region)
    if not (isinstance(window, Window) and isinstance(region, Region) and region.shape):
        return
    dimensions = list(zip(map(size, region.shape), map(size, region.strides), strict=True))
    *outer, (run, step) = dimensions[::-1] if window.tile.transposed else dimensions
    if run > 1 and step != 1:
        yield f"the elements of a run are {step} apart, not adjacent"
    if any(count > 1 and stride < 0 for count, stride in outer):
        yield "a stride is negative"
    if window.tile.memory != "UB":
        if len(outer) > 1:
            yield "a cube core's copy has only rows and columns"
        return
    limits, itemsize = machine.copies, window.dtype.itemsize
    counts = [count for count, _ in outer]
    gap = (window.pitch - run) * itemsize // BLOCK_BYTES if math.prod(counts) > 1 else 0
    loops = [(n, math.prod(counts[at + 1 :]) * window.pitch * itemsize) for at, n in enumerate(counts[:-1])]
    for what, value, limit in (
        ("dimensions", len(dimensions), limits.dimensions),
        ("bytes in a run", run * itemsize, limits.run_bytes),
        ("runs", math.prod(counts[-1:]), limits.runs),
        ("blocks between runs", gap, limits.gap_blocks),
        *(("steps of a loop", count, limits.loop_count) for count, _ in loops),
        *(
            ("bytes to a loop's step", stride, limits.loop_stride_bytes)
            for count, stride in loops
            if count > 1
        ),
    ):
        if value > limit:
            yield f"it has {value} {what}, and the most is {limit}"

"""Every opcode, in every type that the table allows, runs on the simulator and passes the assembler."""

import numpy as np
import pytest
from npu.assembler import assemble
from npu.handwritten import CHIPS, chip_name, flag, one_at_a_time, parameter, routine, whole

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import BF16, BOOL, F16, F32, I8, I32, I64, U8, U32
from tilewright.ir.operators import OPERATORS
from tilewright.ir.statements import Check, If, Let, Loop
from tilewright.ir.symbolic import Var
from tilewright.npu import isa, pto
from tilewright.npu.simulator import run_routine

ROWS, COLUMNS = 5, 70
SIZES = {"r": ROWS, "c": COLUMNS, "b": 9, "1": 1}
VECTOR_OPCODES = [opcode for opcode in isa.OPCODES.values() if opcode.pipe == "V"]


def cases(machine):
    for opcode in VECTOR_OPCODES:
        for dtype in sorted(opcode.types[machine.processor], key=str):
            types = [U8 if shape == "rb" else dtype for shape in opcode.shapes]
            for target in isa.CONVERSIONS[dtype] if opcode.name == "convert" else types[:1]:
                yield opcode, [target, *types[1:]]


def expected(name, sources, target):
    """From NumPy, without the opcode table."""
    x, y = sources[0], sources[-1]
    ufuncs = {"sum": np.add, "product": np.multiply, "maximum": np.maximum, "minimum": np.minimum}
    if name.startswith(("row_", "column_")):
        return ufuncs[name.split("_")[1]].reduce(x, int(name.startswith("row_")), x.dtype)
    if name == "select":
        return np.where((x[:, np.arange(COLUMNS) // 8] >> np.arange(COLUMNS) % 8) & 1, *sources[1:])
    special = {
        "scalar_divide": lambda: x / y,
        "rsqrt": lambda: 1 / np.sqrt(x),
        "iota": lambda: x + np.arange(COLUMNS),
        "expand_per_row": lambda: x.T,
        **dict.fromkeys(["copy", "convert", "fill", "expand_per_column"], lambda: x),
    }
    if name in special:
        return special[name]()
    plain = name.removesuffix("_scalar").removesuffix("_per_row").removesuffix("_per_column")
    result = getattr(np, plain)(*([x, y.T] if name.endswith("_per_row") else sources))
    return np.packbits(result, 1, "little") if result.dtype == BOOL else result


def vector_case(machine, opcode, types, rng, shifted=False):
    """`shifted` windows have run-time shapes, and lie at a run-time place within larger tiles."""
    rows, columns, shift = Var("rows", ROWS + 1), Var("columns", COLUMNS + 1), Var("shift", 3)
    symbolic = SIZES | {"r": rows, "c": columns, "b": (columns + 7) // 8}
    operands, values, buffers, copies = [], [], [], []
    for place, (form, dtype) in enumerate(zip(opcode.shapes, types, strict=True)):
        shape = () if form == "s" else (SIZES[form[0]], SIZES[form[1]])
        values.append(np.asarray(rng.uniform(1, 7, shape)).astype(dtype))
        if form == "s":
            operands.append(ex.constant(values[-1], dtype))
            continue
        window = isa.new_window(f"t{place}", dtype, *shape)
        if shifted:
            tile = isa.Tile.holding(f"t{place}", "UB", dtype, shape[0] + 1, shape[1] + 64)
            window = tile.window(symbolic[form[0]], symbolic[form[1]], 1, 32 * shift)
        operands.append(window)
        buffers.append(parameter(f"p{place}", values[-1]))
        region = isa.Region(buffers[-1], 0, window.shape, buffers[-1].layout)
        copies.append(
            isa.instruction(machine, *(("load", window, region) if place else ("store", region, window)))
        )
    body = one_at_a_time([*copies[1:], isa.instruction(machine, opcode.name, *operands), copies[0]])
    name = "_".join(map(str, [opcode.name, *types, shifted]))
    return routine(buffers, name, (rows, columns, shift), vector=body), values


@pytest.mark.parametrize(
    ("machine", "shifted"),
    [(CHIPS[0], False), (CHIPS[1], False), (CHIPS[0], True)],
    ids=["910b", "950", "shifted"],
)
def test_vector_opcodes(machine, shifted):
    rng, routines = np.random.default_rng(0), {}
    for opcode, types in cases(machine):
        code, (target, *sources) = vector_case(machine, opcode, types, rng, shifted)
        with np.errstate(all="ignore"):
            wanted = np.broadcast_to(expected(opcode.name, sources, target), target.shape).astype(
                target.dtype
            )
        run_routine(code, machine, [target, *(s for s in sources if s.ndim)], scalars=(ROWS, COLUMNS, 2))
        assert target.tobytes() == wanted.tobytes(), code.name
        routines[opcode.name if shifted else code.name] = code
    assemble(pto.assembly(routines.values(), machine), machine)


def test_floats_saturate_as_they_become_integers():
    values = np.array([[np.nan, np.inf, -np.inf, 3e9, -3e9, 1e19, -1.9, 1.9]], F32)
    for dtype in (I32, I64):
        result, (least, most) = np.zeros(values.shape, dtype), dtypes.limits(dtype)
        x, y = isa.new_window("x", F32, 1, 8), isa.new_window("y", dtype, 1, 8)
        a, b = parameter("a", values), parameter("b", result)
        steps = [("load", x, whole(a)), ("convert", y, x), ("store", whole(b), y)]
        body = one_at_a_time([isa.instruction(CHIPS[0], *step) for step in steps])
        run_routine(routine([a, b], vector=body), CHIPS[0], [values, result])
        assert result[0].tolist() == [
            0,
            most,
            least,
            min(most, 3 * 10**9),
            max(least, -3 * 10**9),
            most,
            -1,
            1,
        ]


def product(machine, a, b, result):
    """Both halves of k are loaded at once, and extracted in turn."""
    buffers = [parameter(name, array) for name, array in zip("abc", (a, b, result), strict=True)]
    (m, k), n, step = a.shape, b.shape[1], Var("step", 2)
    sums = isa.new_window("sums", I32 if a.dtype == I8 else F32, m, n, "L0C")
    loads, staged = [], []
    for buffer, array in zip(buffers, (a, b), strict=False):
        staged.append(isa.new_window(buffer.name, a.dtype, *array.shape, "L1"))
        staged[-1].tile.transposed = not array.flags.c_contiguous
        region = isa.Region(buffer, 0, array.shape, tuple(s // a.itemsize for s in array.strides))
        loads.append(isa.instruction(machine, "load", staged[-1], region))
    left, right = (
        isa.new_window("left", a.dtype, m, k // 2, "L0A"),
        isa.new_window("right", a.dtype, k // 2, n, "L0B"),
    )
    steps = (
        isa.instruction(machine, "extract", left, staged[0].tile.window(m, k // 2, 0, step * (k // 2))),
        isa.instruction(machine, "extract", right, staged[1].tile.window(k // 2, n, step * (k // 2), 0)),
        If(ex.non_negative(-step), (isa.instruction(machine, "matmul", sums, left, right),)),
        isa.Barrier("M"),
        If(ex.non_negative(step - 1), (isa.instruction(machine, "matmul_add", sums, sums, left, right),)),
        isa.Barrier(),
    )
    body = [*loads, Loop(step, 0, 2, steps), isa.instruction(machine, "drain", whole(buffers[2]), sums)]
    return buffers, one_at_a_time(body)


@pytest.mark.parametrize("machine", CHIPS, ids=chip_name)
def test_cube_opcodes(machine):
    rng, routines = np.random.default_rng(1), []
    for factors, sums in [(F32, F32), (F16, F32), (F16, F16), (BF16, BF16), (I8, I32)]:
        for orders in ("CC", "CF", "FC", "FF"):
            shapes = zip([(21, 64), (64, 40)], orders, strict=True)
            a, b = (rng.integers(-2, 3, shape).astype(factors, order) for shape, order in shapes)
            result = np.zeros((21, 40), sums)
            buffers, body = product(machine, a, b, result)
            routines.append(
                routine(buffers, f"product_{len(routines)}", cube=body, bypassed=tuple(buffers[1:]))
            )
            run_routine(routines[-1], machine, [a, b, result])
            np.testing.assert_array_equal(result.astype(F32), a.astype(F32) @ b.astype(F32))
    assemble(pto.assembly(routines, machine), machine)


SCALAR_OPERATORS = [name for name, operator in OPERATORS.items() if operator.cost <= 2]
NOT_SCALAR = {"floor", "ceil", "trunc", "rint", "copysign", "where", "cast"}


@pytest.mark.parametrize("machine", CHIPS, ids=chip_name)
def test_scalar_pipe(machine):
    routines = []
    for dtype in (BOOL, I8, U8, I32, U32, I64, F16, BF16, F32):
        x, i = np.array([3, 0, 100, 5]).astype(dtype), Var("i", 3)
        source, cell = parameter("x", x), isa.new_window("cell", dtype, 1, 3).cell(0, i)
        a, b = isa.Register.fresh(dtype), ex.Element(source, (i + 1,))
        names = [name for name in SCALAR_OPERATORS if name not in NOT_SCALAR] + ["divide", "sort_key"]
        names += ["floor_divide", "remainder", "fmod"] * (not dtypes.is_float(dtype))
        names = [name for name in names if dtypes.kind(dtype) in OPERATORS[name].kinds]
        values = [ex.apply(name, *(a, b, a)[: OPERATORS[name].arity]) for name in names]
        values += [ex.cast(a, target) for target in (BOOL, U8, I32, I64, F16, F32)]
        with np.errstate(all="ignore"):
            wanted = [OPERATORS[n].reference(*(x[:3], x[1:], x[:3])[: OPERATORS[n].arity]) for n in names]
        results = [np.zeros(3, value.dtype) for value in values]
        targets = [parameter("result", result) for result in results]
        body = [
            isa.instruction(machine, "write", cell, ex.Element(source, (i,))),
            isa.instruction(machine, "read", a, cell),
            *(
                isa.instruction(machine, "write", isa.Region(t, i), v)
                for t, v in zip(targets, values, strict=True)
            ),
        ]
        routines.append(
            routine([source, *targets], str(dtype), vector=one_at_a_time([Loop(i, 0, 3, tuple(body))]))
        )
        run_routine(routines[-1], machine, [x, *results])
        for result, value in zip(results, wanted, strict=False):
            np.testing.assert_array_equal(result.astype(float), value.astype(result.dtype).astype(float))
    assemble(pto.assembly(routines, machine), machine)


@pytest.mark.parametrize("machine", CHIPS, ids=chip_name)
def test_while_loops_and_checks(machine):
    count = np.array([3, 0], I64)
    buffer, left = parameter('count"\n}', count), Var("left", low=None)
    failure = ex.Failure("IndexError", 'too "far"\npto.trap', None)
    body = (
        Let(left, ex.Element(buffer, (0,))),
        Check(ex.non_negative(5 - left), failure),
        isa.instruction(machine, "write", isa.Region(buffer, 0), ex.index(left - 1)),
        isa.instruction(machine, "write", isa.Region(buffer, 1), ex.index((left - 8) // 2)),
        *flag("S", "V"),
        *flag("V", "S"),
    )
    going = ex.apply("less", ex.index(0), ex.Element(buffer, (0,)))
    code = routine([buffer], vector=(Loop(Var("run"), 0, 100, body, going),))
    run_routine(code, machine, [count])
    assert count.tolist() == [0, -4]
    with pytest.raises(IndexError, match='too "far"'):
        run_routine(code, machine, [np.array([6, 0], I64)])
    assert assemble(pto.assembly([code], machine), machine).count("trap(") == 1

"""`tw.verify` passes what is right, and traces a planted fault to its pass, operation and line."""

import dataclasses
import inspect
import linecache

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from benchmarks.programs import CASES, causal_attention, gated_mlp, layer_norm, normal, quantise_rows
from tests.machines import HOST, cramped
from tilewright import layers
from tilewright.cpu import backend
from tilewright.ir import expressions as ex
from tilewright.ir import tensor
from tilewright.ir.levels import Call, Wave
from tilewright.ir.statements import Assign, transform
from tilewright.passes import pipeline
from tilewright.passes.graph.rewriting import rewrite
from tilewright.verification import calls

F32 = np.float32


def arrays(*shapes):
    return normal(np.random.default_rng(0), *shapes)


def failure(function, *args):
    with pytest.raises(tw.VerificationError) as caught:
        tw.verify(function, *args)
    return caught.value


def line_of(error):
    return linecache.getline(error.location.file, error.location.line).strip()


@pytest.mark.parametrize("program", CASES, ids=lambda program: program.__name__)
def test_the_sample_programs_raise_no_alarm_and_keep_their_arguments(program):
    make, sizes = CASES[program]
    size = (3, 40, 56) if program is gated_mlp else sizes[0]
    given, kept = (make(np.random.default_rng(0), *size) for _ in range(2))
    steps = tw.verify(program, *given).steps
    assert list(steps) == ["trace", *(step.name for step in pipeline.PASSES), HOST.name]
    assert all(map(np.array_equal, given, kept))


def cancelling(x):
    return layer_norm(x + F32(1000), F32(1), F32(0))


def long_sums(x):
    return (x + F32(0.1)).reshape(-1, 2).sum(0), np.cumsum(np.abs(x))


def near_ties(x):
    return np.rint((x @ x.T) * 2000).astype(np.int32), quantise_rows(np.tanh(x))


def exact_ties(x):
    left_over = np.exp(np.log(np.abs(x[:, 0]))) - np.abs(x[:, 0])
    return (np.exp(x) / np.exp(x).sum(-1, keepdims=True)).sum(-1) == 1, 1 / left_over


def tied_keys(x):
    scores = (np.rint(x) * F32(0.1)) @ (np.rint(x[:30]) * F32(0.3)).T
    return scores.argmax(-1), np.argsort(scores, -1)


def chaotic(x):
    for _ in range(40):
        x = np.sin(x) * 7
    return x


def partly_written(x):
    out = np.empty_like(x)
    out[::2] = x[::2]
    return out


def masked_nan(x):
    v = x.copy()
    v[-1] = np.nan
    return causal_attention(x, x, v)


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (cancelling, (8, 300), F32),
        (long_sums, (100_000,), F32),
        (near_ties, (40, 50), F32),
        (exact_ties, (3000, 10), F32),
        (tied_keys, (600, 8), F32),
        (chaotic, (50,), F32),
        (partly_written, (9, 5), F32),
        (masked_nan, (40, 8), F32),
        (long_sums, (2000,), ml_dtypes.bfloat16),
        (lambda x: causal_attention(x, x, x), (20, 8), np.float16),
    ],
)
def test_what_the_meaning_leaves_open_raises_no_alarm(function, shape, dtype):
    jitted = tw.jit(function, target=cramped(HOST) if function is masked_nan else None)
    assert "equals NumPy" in repr(tw.verify(jitted, arrays(shape)[0].astype(dtype)))


def chain(x, w):
    h = np.tanh(x @ w)
    with tw.scope("wave"):
        g = np.sin(h) * 2
    return np.exp(g).sum(-1)


def in_a_loop(x, lengths):
    out = np.zeros_like(x)
    for row in range(len(x)):
        total = F32(0)
        for part in tw.tiles(lengths[row], 4):
            grown = np.exp(x[row, part] + total)
            total = np.sin(grown).sum()
            out[row, part] = grown
    return out


def with_cosines(level):
    """The level, with every sine a cosine."""
    if isinstance(level, tensor.Graph):
        is_sine = lambda node: isinstance(node, tensor.Map) and node.operator == "sin"  # noqa: E731
        return rewrite(level, lambda _, node: tensor.Map("cos", node.inputs) if is_sine(node) else node)

    def rule(expr):
        is_sine = isinstance(expr, ex.Apply) and expr.operator == "sin"
        return ex.apply("cos", *expr.operands) if is_sine else expr

    def change(statement):
        if isinstance(statement, Call):
            return [statement.replace(block=with_cosines(statement.block))]
        return [statement.rewritten(ex.Rewriter(rule=rule)) if isinstance(statement, Assign) else statement]

    return dataclasses.replace(level, body=transform(level.body, change))


@pytest.fixture
def plant(monkeypatch):
    def planted(name, fault):
        def faulty(step):
            return step._replace(apply=lambda program, target: fault(step.apply(program, target)))

        monkeypatch.setattr(pipeline, "PASSES", [faulty(s) if s.name == name else s for s in pipeline.PASSES])

    return planted


@pytest.mark.parametrize(
    "name", ["simplify", "relax arithmetic", "form stages", "fuse and tile", "lower to blocks"]
)
def test_a_fault_is_traced_to_its_pass_operation_and_line(name, plant):
    plant(name, with_cosines)
    x, w = arrays((5, 7), (7, 6))
    error = failure(chain, x, w)
    assert (error.step, error.operation, line_of(error)) == (name, "sin", "g = np.sin(h) * 2")
    first = np.tanh(x @ w)[0, 0]
    for part in (f'"{name}"', "'wave'", f"{np.cos(first):.7f}"[:6], f"{np.sin(first):.7f}"[:6], "result[0]"):
        assert part in str(error)


def test_in_a_loop_the_fault_is_told_from_what_it_spoils_in_later_trips(plant):
    plant(name := "fuse and tile", with_cosines)
    error = failure(in_a_loop, *arrays((3, 11)), np.array([0, 0, 9]))
    assert (error.step, error.operation, line_of(error)) == (name, "sin", "total = np.sin(grown).sum()")
    assert "in trip 2 of the loop" in str(error)


def test_an_error_of_a_few_hundred_ulps_is_found(plant):
    def off(_, node):
        is_factor = isinstance(node, tensor.Full) and node.value == 2
        return tensor.Full(2.0001, node.shape, node.dtype) if is_factor else node

    plant("simplify", lambda graph: rewrite(graph, off))
    error = failure(chain, *arrays((5, 7), (7, 6)))
    assert (error.step, error.operation) == ("simplify", "multiply")


def test_a_missing_wait_is_traced_to_the_schedule(plant, monkeypatch):
    def without_waits(statement):
        is_wave = isinstance(statement, Wave)
        return [Wave(tuple(each.replace(waits=()) for each in statement.body), 1) if is_wave else statement]

    plant("schedule", lambda tasks: dataclasses.replace(tasks, body=transform(tasks.body, without_waits)))
    monkeypatch.delenv("TILEWRIGHT_VERIFY")
    error = failure(lambda x: np.sort(np.sort(x, 0), 1), *arrays((40, 40)))
    assert error.step == "schedule"


@pytest.mark.parametrize("target", ["cpu", "ascend-910b"])
def test_a_fault_in_generated_code_is_traced_to_the_back_end(target, monkeypatch):
    from tilewright.npu import lowering

    module, name = (backend.codegen, "units") if target == "cpu" else (lowering, "to_routine")
    generate = getattr(module, name)

    def faulty(block, *rest):
        return generate(dataclasses.replace(with_cosines(block), name=f"{block.name}_faulty"), *rest)

    monkeypatch.setattr(module, name, faulty)
    error = failure(tw.jit(chain, target=target), *arrays((5, 7), (7, 6)))
    assert error.step == (HOST.name if target == "cpu" else target)
    assert (error.operation, line_of(error)) == ("sin", "g = np.sin(h) * 2")


def test_a_fault_of_the_front_end_is_traced_to_its_line(monkeypatch):
    infer = tensor.Map.infer

    def faulty(node):
        node.operator = node.operator.replace("sin", "cos")
        return infer(node)

    monkeypatch.setattr(tensor.Map, "infer", faulty)
    helper = tw.jit(chain)
    error = failure(lambda x, w: helper(x, w) + 1, *arrays((5, 7), (7, 6)))
    assert (error.step, line_of(error)) == ("trace", "g = np.sin(h) * 2")


def test_writes_to_arguments_and_globals_are_compared_and_undone(plant):
    state = np.ones(6, F32)

    def step(x):
        state[1:] = np.sin(x[1:])
        x += 1

    (x,) = arrays(6)
    assert tw.verify(step, x).steps["trace"] == "equal"
    plant("lay out", with_cosines)
    error = failure(step, x)
    assert (error.step, error.operation) == ("lay out", "sin")
    assert "state[1] is" in str(error)
    assert state.tolist() == [1] * 6
    assert np.array_equal(x, *arrays(6))


def test_ctrl_c_while_an_array_is_put_back_loses_nothing(monkeypatch):
    def interrupted(call):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(calls.Call, "restore", interrupted)
    x = np.zeros(5)
    with pytest.raises(KeyboardInterrupt):
        tw.verify(lambda x: np.add(x, 1, out=x), x)
    assert not x.any()


def test_a_keyword_is_an_option_unless_the_function_takes_it():
    (x,) = arrays(6)
    assert "ascend-950" in tw.verify(np.negative, x, target="ascend-950").steps
    assert HOST.name in tw.verify(lambda x, target: x - target, x, target=x).steps


def picked(x, index):
    return x[index]


def test_errors_are_compared(plant):
    x, index = np.arange(5.0), np.array([1, 7])
    assert "raises IndexError like NumPy" in repr(tw.verify(picked, x, index))

    def unchecked(_, node):
        return tensor.Full(0, node.shape, node.dtype) if isinstance(node, tensor.Checked) else node

    plant("hoist", lambda graph: rewrite(graph, unchecked))
    error = failure(picked, x, index)
    assert error.step == "hoist"
    assert "It raises nothing.\nNumPy raises IndexError" in str(error)


def test_programs_methods_keywords_and_changing_shapes():
    class Layer:
        @tw.jit(target="ascend-910b", dynamic=True)
        def kept(self, x, *, least):
            return {"rows": x[x > least], "count": (x > least).sum()}

    (x,) = arrays(30)
    assert "ascend-910b" in tw.verify(Layer().kept, x, least=0.5).steps
    program = tw.jit(np.tanh).compile(x)
    assert "equals its traced graph" in repr(tw.verify(program, x))
    with pytest.raises(TypeError, match="doesn't fit"):
        tw.verify(program, x[1:])


def test_symbolic_sizes_of_locals_and_strides_raise_no_alarm():
    def shifted(x, w):
        y = np.moveaxis(np.moveaxis(x, 1, -1) @ w.T, -1, 1)
        y[1:] = y[:-1]
        return y

    def convolved(x, w):
        return layers.convolution(np.clip(x, -6, 6), w, None, 1, 1, 1, 2)

    for function, *shapes in (shifted, (3, 9, 15), (4, 9)), (convolved, (1, 4, 5, 1), (6, 2, 2, 2)):
        assert "equals NumPy" in tw.verify(tw.jit(function, tile=8, dynamic=True), *arrays(*shapes)).title


def scatter(out, x, order):
    for i in tw.parallel(len(x)):
        if x[i, 0] < 99:
            out[order[i]] = x[i] * 2


def shift(x):
    y = x * 2
    for i in tw.parallel(len(x) - 1):
        y[i] = y[i + 1] + 1
    return y


def totalled(x):
    total = F32(0)
    for i in tw.parallel(len(x)):
        total = total + x[i, 0]
    return total


def inner_conflict(x):
    for i in range(len(x)):
        for j in tw.parallel(x.shape[1]):
            x[i, j // 2 if i == 5 else j] += 1


def apart(x):
    out, last = np.zeros_like(x), F32(0)
    for i in tw.parallel(len(x)):
        before = x[i].copy()
        for j in tw.parallel(x.shape[1]):
            x[i, j] = last = x[i, j] + 1
        out[np.arange(len(x)) == i] = before
    return out, last


@pytest.mark.parametrize("trips", [2, 4])
def test_the_promise_of_a_short_loop_is_checked(trips):
    def fill(out, order):
        for i in tw.parallel(len(order)):
            out[order[i]] = 1

    error = failure(fill, np.zeros(5), np.arange(trips) % (trips - 1))
    assert f"iterations 0 and {trips - 1} of tw.parallel conflict over out[0]" in str(error)


def test_kept_promises_pass():
    out, x = arrays((8, 6), (8, 6))
    assert tw.verify(scatter, out, x, np.arange(8)[::-1]).steps["tw.parallel"] == "no conflict in 1 loop"
    assert tw.verify(apart, x).steps["tw.parallel"] == "no conflict in 2 loops"


@pytest.mark.parametrize(
    ("function", "words", "line"),
    [
        (scatter, "iterations 2 and 6 of tw.parallel conflict over out[2, 0]", "out[order[i]] = x[i] * 2"),
        (shift, "iterations 0 and 1 of tw.parallel conflict over element [1, 0]", "y[i] = y[i + 1] + 1"),
        (totalled, "iterations 0 and 1 of tw.parallel conflict over a variable", "total = total + x[i, 0]"),
        (inner_conflict, "iterations 0 and 1 of tw.parallel conflict over x[5, 0]", "x[i, j // 2"),
    ],
)
def test_a_broken_promise_names_the_iterations_array_element_and_line(function, words, line):
    out, x = arrays((8, 6), (8, 6))
    given = {"out": out, "x": x, "order": np.array([0, 1, 2, 3, 4, 5, 2, 7])}
    error = failure(function, *map(given.get, inspect.signature(function).parameters))
    assert error.step == "tw.parallel"
    assert words in str(error)
    assert line_of(error).startswith(line)

"""Python ints that a call passes in, and integers read from arrays, as numbers, indices and sizes."""

# ruff: noqa: E501

import itertools
import math

import numpy as np
import pytest
from frontend.oracle import ARGUMENTS, program_of, snippets
from frontend.symbolic_oracle import assert_agrees, check_calls, compare

import tilewright as tw
from benchmarks import programs
from tilewright.frontend.integers import NeedsValue, wrap
from tilewright.frontend.recording import Recording
from tilewright.frontend.stand_ins import substitute
from tilewright.ir import symbolic as sym
from tilewright.ir import tensor
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32

PAIRS = list(itertools.product([2, -7, -5, -1, 0, 1, 5, 9], [3, -6, -2, 0, 1, 5]))

INDICES = """
    x[:, :, a], m[b]
    x[b, :, a][::-1], x[b, rows % 4, a]
    row = m[a]; row += 1; sq[:, b] = 0; sq[a, b] -= 2; row
    v[a:], v[:a], v[a:b], m[b:, a:].sum(0), v[a:b][1:], v[a : a + 2]
    v[a::-1], v[:a:-1], v[a:b:-2], v[a:b:2]
    v[::b], v[a::b], v[:a:b], sq[a:3:b, ::b]
    v[a:b] = 0; m[:, a:] *= 2; sq[a : a + 2, b:] = sq[a : a + 2, b:][::-1]
    v[a:] + v[:b]
    v[a:] * v, sq[:b] - v
    v[a:] = v[:b]
    sq[:, a:] @ sq[:b]
    np.einsum('ij,jk', sq[:, a:], sq[:b])
    np.concatenate([sq[a:], sq[:b]]), np.split(v, [a, b]), v[a:].mean(), v[:b].cumsum()
    np.concatenate([sq[a:], sq[:b]], 1), np.stack([v[a:], v[:b]])
    v[a:b].max(), v[a:b].argmin()
    v[a:][b], v[a:][rows[:b]]
    sq[a:].reshape(-1), w[a:].reshape(-1, 3), w[:b].T.ravel(), w[a:].reshape(-1, 2, 3).sum(1)
    v[a:].reshape(2, 2)
    m.reshape(abs(a), -1)
    np.zeros((a, b)), np.full(a, 1.5), np.eye(a, b, 1), np.tile(v, b), np.linspace(0, 1, a)
    np.arange(a), np.arange(a, b), np.arange(b, a, -2), np.arange(0, a, 2.0), np.arange(0.5, a, 0.25)
    np.arange(1, a, b)
    np.roll(v, a), np.roll(m[b:], a, 0), np.tril(m, a), np.diagonal(m, b), np.diag(v, a), np.array_split(v[a:], 3)
    [np.pad(v[b:], (a, 1), mode) for mode in ('constant', 'edge', 'reflect', 'symmetric', 'wrap')]
    np.lib.stride_tricks.sliding_window_view(v, a)
"""

NUMBERS = """
    a + b, a - 2, 3 * a * b, -a, +a, ~a, abs(a), a ** 2, a << 2, a >> 1, a & 3, a & b, a | b, a ^ 5, round(a)
    a // b, a % b, divmod(a, b), 7 // b, a // -3, a % -3
    a < b, a <= b, a == b, a != b, a > 0, 1 >= b, a < 1.5, (a < b) + (a < 3), (a < b) & (b > 0)
    a / b, a * 0.5, math.ceil(a / b), math.floor(a / b), math.trunc(a / 3), round(a / 4), math.ceil(a * 0.3)
    abs(a) ** -0.5, 1 / math.sqrt(abs(b)), 2.0 ** a, 2 ** abs(b), 1 << abs(a)
    math.sqrt(a), math.log(b), math.log(a + 1, 2), math.exp(a), math.cos(a), math.pow(a, -b), np.sqrt(a)
    math.exp(a * 200)
    half * a, i8 + a, m / (a * a + 1), u8 < a, i8 == a * 100, np.where(mask, i8, a), np.clip(i8, -abs(a) * 99, 5), np.float32(a)
    u8 + a, i8 + b * 40
"""


@pytest.mark.parametrize("snippet", snippets(INDICES) + snippets(NUMBERS), ids=lambda line: line[:50])
def test_ints_that_the_call_passes_in(snippet):
    check_calls(snippet, ["a", "b"], PAIRS[::5])


@pytest.mark.parametrize("snippet", snippets(INDICES), ids=lambda line: line[:50])
def test_elements_need_one_program(snippet):
    calls = [[np.array(pair, np.int32)] for pair in PAIRS]
    assert len(check_calls(f"a, b = pair[0], pair[1]; {snippet}", ["pair"], calls)) == 1


@pytest.mark.parametrize("snippet", snippets(NUMBERS), ids=lambda line: line[:50])
def test_lengths_that_depend_on_elements(snippet):
    setup = "a, b = (np.empty(pair[k] + 9).size - 9 for k in (0, 1))"
    assert len(check_calls(f"{setup}; {snippet}", ["pair"], [[np.array(pair)] for pair in PAIRS])) == 1


@pytest.mark.parametrize("snippet", snippets(INDICES) + snippets(NUMBERS), ids=lambda line: line[:50])
def test_elements_in_native_code(snippet):
    program, values = program_of(f"a, b = int(pair[0]), int(pair[1]); {snippet}", ARGUMENTS | {"pair": None})
    compiled = tw.jit(program)
    for pair in PAIRS:
        assert_agrees(compiled, program, [*values[:-1], np.array(pair)])
    assert compiled.compilations == 1


def test_bounds_at_the_ends_of_int64():
    ends = [-(2**63), -(2**62), 0, 2**62, 2**63 - 1]
    calls = [[np.array(pair)] for pair in itertools.product(ends, ends)]
    for snippet in ("v[pair[0] : pair[1]]", "v[pair[0] : pair[1] : -1]", "v[pair[0]]"):
        check_calls(snippet, ["pair"], calls)


@pytest.mark.parametrize("index", ["max(at[0], 0) + 5", "abs(int(at[0])) * 4"])
def test_an_index_that_overflows_is_refused(index):
    program, _ = program_of(f"v[{index}]", {"v": None, "at": None})
    with pytest.raises((IndexError, OverflowError)):
        tw.jit(program)(np.ones(2), np.array([2**63 - 1]))


def test_python_ints_of_sizes_stay_exact():
    check_calls(
        "a * 6364136223846793005 % 2**64 % 7, (a << 40) * 2**20 % 1001, 3 ** (a + 40) % 11",
        ["a"],
        [[1], [3], [99]],
    )


def test_an_int_computed_in_floats_is_pinned_only_for_python():
    def sliced(v):
        return v[: int(math.sqrt(len(v)))] * float(np.sqrt(len(v)))

    def listed(v):
        return np.stack([v] * int(math.log2(len(v))))

    for program, compilations in ((sliced, 1), (listed, 3)):
        compiled = tw.jit(program, dynamic=True)
        for v in map(np.arange, (4.0, 9.0, 17.0)):
            np.testing.assert_allclose(compiled(v), program(v))
        assert compiled.compilations == compilations


@pytest.mark.parametrize(
    "snippet",
    snippets("""
    n = m.shape[1]; m * n ** -0.5, m / math.sqrt(n), m / np.sqrt(n), m * (1 / n), m * math.log(n), np.zeros(math.ceil(n / 3))
    m.reshape(np.prod(m.shape)), m.reshape(math.prod(m.shape), 1), m.reshape(-1).reshape(m.shape), m.T.reshape(m.size)
    m[1:] - m[:-1], m[::2], m[-3:], m[:, :2], m[:, ::-1], m[-1], np.pad(m, 1), np.arange(0, m.shape[1], 2) / m.shape[1]
    """),
    ids=lambda line: line[:50],
)
def test_arithmetic_on_sizes_pins_nothing(snippet):
    shapes = [(4, 5), (1, 1), (2, 9), (7, 1), (1, 3)]
    calls = [[np.random.default_rng(0).standard_normal(shape, F32)] for shape in shapes]
    assert len(check_calls(snippet, ["m"], calls)) == 1


SIZES = {
    programs.batch_to_space: [(8, 3, 5, 2), (4, 1, 1, 1), (12, 2, 1, 3), (0, 2, 2, 2)],
    programs.rope: [(3, 2, 6), (1, 1, 2), (5, 1, 1), (1, 4, 7), (0, 2, 4)],
}
WHOLE_TENSOR = [program for program in programs.CASES if "range" not in program.__code__.co_names]


@pytest.mark.parametrize("program", WHOLE_TENSOR, ids=lambda program: program.__name__)
@pytest.mark.parametrize("first", [0, 1], ids=["from larger sizes", "from sizes of 1"])
def test_one_program_serves_each_benchmark(program, first):
    make, (small, *_) = programs.CASES[program]
    count = len(small)
    sizes = SIZES.get(program) or [(3, 4, 5)[:count], *itertools.product([1, 6], repeat=count)]
    calls = [make(np.random.default_rng(0), *size) for size in sizes[first:] + sizes[:first]]
    assert len(compare(program, calls)) == 1


def _recording():
    recording, n = Recording("program"), sym.Var("n", 1 << 30)
    recording.size(n, 200)
    return recording, n, recording.array(Buffer("q", "argument", F32, (n, 8)))


def test_a_tile_has_one_length_and_needs_no_check():
    recording, stop, q = _recording()
    with recording:
        for _ in range(2):
            start = 64 * sym.Var("t", sym.ceil_divide(stop, 64))
            stop = sym.minimum(start + 64, stop)
            first, last = wrap(start), wrap(stop)
            arrays = (
                q[first:last],
                substitute(np.arange)(first, last),
                substitute(np.full)((last - first, 1), 0),
            )
            (length,) = {array.sizes[0] for array in arrays}
            assert sym.bounds(length) == (1, 64)
        graph, _ = recording.finish([])
    assert not graph.effects and not recording.guards


def test_an_index_that_counts_the_rows_is_a_plain_view():
    recording, n, q = _recording()
    with recording:
        counter = sym.Var("i", n)
        node = q[wrap(counter)].node
        assert isinstance(node, tensor.View) and node.map.index[0] is counter
        with pytest.raises(NeedsValue) as caught:
            [1, 2][wrap(counter + n)]
        graph, _ = recording.finish([])
    assert not graph.effects and not recording.guards and caught.value.variables == {counter}


def test_dense_reshapes_keep_a_linear_address():
    recording, _, q = _recording()
    with recording:
        assert q.reshape(-1).steps == (1,)
        assert q.reshape(2, -1, 2, 4).reshape(-1, 8).steps == (8, 1)
        assert q.reshape(-1).reshape(q.shape).region is None


@pytest.mark.parametrize(("k", "error"), [(5, IndexError), (0, ValueError)])
def test_run_time_errors_name_the_line(k, error):
    def program(v, at):
        return v[at[0]], v[:: at[0]]

    with pytest.raises(error, match=rf"test_traced_integers.py:{program.__code__.co_firstlineno + 1}"):
        tw.jit(program)(np.ones(5), np.array([k]))


@pytest.mark.parametrize(
    "index", ["min(a + b, 3)", "np.minimum(a + b, 3)", "min((a + b) // 2, 3)", "min(int(a) + int(b), 3)"]
)
def test_a_sum_that_overflows_inside_min_is_still_checked(index):
    snippet = f"a, b = np.maximum(n[0], 0), np.maximum(n[1], 0)\nx[{index}]"
    function, _ = program_of(f"x, n\n{snippet}", {"x": None, "n": None})
    compiled, x = tw.jit(function), np.arange(5.0)
    for pair in ([1, 1], [2**61, 2**61]):
        assert compiled(x, np.array(pair)) == function(x, np.array(pair))
    with pytest.raises(OverflowError if "int(" in index else IndexError):
        compiled(x, np.array([2**62, 2**62 + 5]))

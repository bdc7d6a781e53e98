"""Dimensions, strides and Python ints that become symbolic."""

import sys

import numpy as np
import pytest

import tilewright as tw
from tilewright.frontend.capture import capture


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def compilations(function, calls, dynamic=None):
    """Checks the results and the arguments afterwards. Each of `calls` makes one call's arguments."""
    fast = tw.jit(function, dynamic=dynamic)
    for make in calls:
        actual, expected = make(), make()
        result, wanted = fast(*actual), function(*expected)
        assert type(result) is type(wanted)
        for got, want in zip((result, *actual), (wanted, *expected), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, strict=True)
    return fast.compilations


def over(shapes, make):
    return [lambda shape=shape: make(*shape) for shape in shapes]


SHAPES = [(3, 4), (5, 6), (1, 7), (8, 1), (0, 3), (2, 0), (1, 1), (40, 70)]


@pytest.mark.parametrize("seed", range(3))
def test_sixty_shapes_cost_at_most_three_compilations(seed):
    shapes = np.random.default_rng(seed).choice([1, 1, 2, 3, 17, 40], (60, 2)).tolist()
    calls = over(shapes, lambda n, m: (ramp(n, m), ramp(n, m), ramp(m)))
    assert compilations(lambda x, y, w: (x + y) * w - x.max(-1, keepdims=True), calls) <= 3


@pytest.mark.parametrize(("dynamic", "expected"), [(None, 2), (True, 1), (False, len(SHAPES))])
def test_the_option(dynamic, expected):
    assert compilations(lambda x: x + 1, over(SHAPES, lambda *shape: [ramp(*shape)]), dynamic) == expected


def test_only_what_changed_is_symbolic_and_the_specialised_program_is_preferred():
    fast = tw.jit(lambda x, y: x + y)
    first, second = (fast.compile(ramp(n, 8), ramp(n, 8)) for n in (2, 3))
    assert (len(first.sizes), len(second.sizes)) == (0, 1)
    assert second.fits(ramp(2, 8), ramp(2, 8))
    assert fast.compile(ramp(2, 8), ramp(2, 8)) is first
    with pytest.raises(TypeError, match="y must be an aligned float32 array of shape"):
        second(ramp(4, 8), ramp(5, 8))


@pytest.mark.parametrize("dynamic", [None, True])
def test_a_dimension_may_turn_out_to_broadcast(dynamic):
    sizes = [(3, 3), (4, 4), (5, 1), (1, 6), (1, 1), (0, 1), (7, 7), (1, 0), (9, 1)]
    assert compilations(np.add, over(sizes, lambda n, k: (ramp(n, 2), ramp(k, 2))), dynamic) <= 4
    with pytest.raises(ValueError, match="broadcast"):
        compilations(np.add, over([*sizes[:2], (2, 3)], lambda n, k: (ramp(n), ramp(k))), dynamic)


@pytest.mark.parametrize(
    "view",
    [
        lambda n, m: ramp(m, n).T,
        lambda n, m: ramp(n, m + 3)[:, :m],
        lambda n, m: ramp(n, 2 * m)[:, ::2],
        lambda n, m: ramp(n, m)[::-1, ::-1],
        lambda n, m: ramp(n, 2 * m + 1)[::-1, 1::2],
        lambda n, m: ramp(n, m).astype(">f4"),
    ],
)
def test_strides(view):
    def bump(x):
        x += 1
        return x.sum(0)

    assert compilations(bump, over(SHAPES, lambda *shape: [view(*shape)])) == 2


def test_a_stride_of_zero_stays_static():
    calls = over(SHAPES, lambda n, m: [np.broadcast_to(ramp(m), (n, m))])
    assert compilations(lambda x: x * 2, calls) == 2


def test_python_ints():
    calls = over([(2,), (3,), (0,), (9,), (-4,), (-1,), (1 << 40,), (1 << 60,)], lambda k: (ramp(3), k))
    assert compilations(lambda x, k: x * k, calls) == 5
    assert (
        compilations(lambda x, k: x[:k] + 1, over([(k,) for k in range(2, 7)], lambda k: (ramp(9), k))) == 2
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: len(x) * k - 1,
        lambda x, k: np.ones(((len(x) - 7) // 2 + 4, min(k, 9))),
        lambda x, k: x + 1 if (k - 5) // len(x) < 0 else x - 1,
        lambda x, k: x.sum(k % 2),
        lambda x, k: x.sum() > k,
        lambda x, k: bool(x.shape[0] > k),
    ],
)
def test_formulas_over_sizes(function):
    compilations(function, over([(2, 1), (3, 2), (4, 7), (9, 3), (1, 5)], lambda n, k: (ramp(n, 2), k)))


def test_python_ints_never_overflow():
    fast = tw.jit(lambda n: (n * n * n, n << 70))
    for n in (2, 0, 3, 10**6, 10**8, -(10**8)):
        assert fast(n) == (n**3, n << 70)
    cube = tw.jit(lambda n: n**3)
    assert [cube(n) for n in (2, 3, 4, 10**8)] == [8, 27, 64, 10**24]
    assert cube.compilations == 3


def test_what_needs_a_real_int_still_works():
    def f(x):
        return x + int.bit_length(x.shape[0])

    assert compilations(f, over([(2,), (5,), (9,)], lambda n: [ramp(n)])) == 3


def test_a_result_too_large_raises_memory_error():
    fast = tw.jit(lambda n: np.zeros((n, n, n), np.int8), dynamic=True)
    assert fast(2).shape == (2, 2, 2)
    for size in (1 << 19, 1 << 29):
        with pytest.raises(MemoryError):
            fast(size)
    assert fast.compilations == 1


def test_results_whose_size_only_the_run_tells():
    fast = tw.jit(lambda x: (x[x > 2], x + 1, np.nonzero(x < 9)[0]), dynamic=True)
    for x in (ramp(5), ramp(2), ramp(0), ramp(5000)):
        for actual, expected in zip(fast(x), fast.__wrapped__(x), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
    assert fast.compilations == 1


def copy_then_bump(target, source):
    target[...] = source * 2
    source += 1
    return target + source


@pytest.mark.parametrize("dynamic", [None, True])
def test_overlap_is_noticed_at_any_size(dynamic):
    def split(n, start, step=1):
        x = ramp(40)
        return x[: n * step : step], x[start : start + n * step : step]

    apart = [(0, 0), (3, 8), (4, 8), (8, 8), (1, 1), (0, 1)]
    assert compilations(copy_then_bump, over(apart, split), dynamic) <= 2
    overlapping = [(9, 8), (4, 0), (5, 0), (2, 9, 2), (6, 9, 2), (4, 8, 2), (5, 8, 2)]
    compilations(copy_then_bump, over(apart + overlapping, split), dynamic)


def test_an_array_that_comes_to_overlap_itself_is_refused():
    fast = tw.jit(lambda x: x.fill(1), dynamic=True)
    fast(ramp(3, 8)[:, :4])
    with pytest.raises(tw.CompileError, match="overlap each other"):
        fast(np.lib.stride_tricks.sliding_window_view(ramp(9), 4, writeable=True)[::2])


def test_captured_arrays_and_ints_become_symbolic_too():
    state = {}
    fast = tw.jit(lambda x: x + state["w"].sum() * state["k"])
    for k in range(2, 7):
        state.update(w=ramp(2 * k), k=k)
        np.testing.assert_array_equal(fast(ramp(3)), fast.__wrapped__(ramp(3)))
    assert fast.compilations == 2


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    fast = tw.jit(lambda x: x * 2, dynamic=True)
    for shape in SHAPES:
        torch.testing.assert_close(fast(torch.ones(shape)), torch.full(shape, 2.0))
    assert fast.compilations == 1


@pytest.mark.parametrize(("shape", "hints"), [((4, 300), [32, 2400]), ((4, 30_000), [4, 30_000])])
def test_small_examples_are_not_tuned_for(shape, hints):
    graph, _, _ = capture(np.negative, [ramp(*shape)], {}, {}, dynamic=True)
    assert [size.hint for size in graph.sizes] == hints


@pytest.mark.parametrize(
    ("function", "shapes", "symbolic"),
    [
        (lambda x, taps: x * sum(taps[k] for k in range(len(taps))), [(9,), (3,)], 1),  # Tied to its value.
        (lambda x, y: (x + 1) * (y + 1)[:, None], [(9, 7), (9,)], 2),  # Tied to each other.
        (lambda x, m: x[:, None, None, None] * m, [(600,), (2, 3, 4)], 2),  # Channels.
        (lambda x, m: x[:, None, None, None] * m, [(60,), (2, 3, 4)], 4),
    ],
)
def test_what_a_trace_finds_out_about_sizes_holds_from_its_start(function, shapes, symbolic):
    graph, _, _ = capture(function, [ramp(*shape) for shape in shapes], {}, {}, dynamic=True)
    assert len(graph.sizes) == symbolic


def test_sizes_that_were_fixed_or_merged_may_still_change():
    calls = over([(600, 600, 3), (5, 5, 2), (7, 1, 6)], lambda n, k, c: (ramp(n), ramp(k), ramp(2, c)))
    assert compilations(lambda x, y, m: ((x + 1) * (y + 1))[:, None, None] * m, calls, dynamic=True) == 3


def test_a_function_with_side_effects_is_traced_once():
    traces = []
    tw.jit(lambda x: traces.append(0) or x.reshape(2, 3), dynamic=True)(ramp(6))
    assert traces == [0]


def test_a_reshape_between_symbolic_sizes_divides_by_none_of_them():
    def f(x, scales):
        return (x.reshape(*scales.shape, 8) * scales[..., None]).reshape(len(x), -1).sum(1)

    calls = over([(5, 3), (2, 7), (1, 1), (6, 0)], lambda n, k: (ramp(n, 8 * k), ramp(n, k)))
    assert compilations(f, calls, dynamic=True) == 1
    assert "//" not in tw.jit(f, dynamic=True).compile(*calls[0]()).ir("tile").split(" = sum(")[1]
    assert compilations(f, [calls[0], lambda: (ramp(3, 40), ramp(5, 3))], dynamic=True) == 2


def test_a_warm_call_runs_no_python():
    fast = tw.jit(lambda x, k: (x[:k] * 2, k + len(x)), dynamic=True)
    fast(ramp(4, 3), 2)
    x, events = ramp(7, 5), []
    sys.setprofile(lambda frame, event, _: events.append(event))
    fast(x, 3)
    sys.setprofile(None)
    assert "call" not in events

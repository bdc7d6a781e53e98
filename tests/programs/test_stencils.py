"""Borders, halos, time steps and short axes, on machines that tile even small inputs."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilewright as tw
from benchmarks import field_programs
from tests.machines import AVX2, HOST, cramped
from tests.programs.comparing import assert_equals_numpy

WAYS = [
    {"target": HOST},
    {"target": cramped(HOST), "tile": (5, 24)},
    {"target": cramped(HOST), "dynamic": True},
]
each_way = pytest.mark.parametrize("options", WAYS, ids=["host", "tiled", "symbolic"])


def grids(*shapes, dtype=np.float32):
    return lambda: [np.random.default_rng(n).random(shape).astype(dtype) for n, shape in enumerate(shapes)]


def blocks_of(function, *shapes):
    return tw.jit(function, target=AVX2).compile(*grids(*shapes)()).ir("block")


def bordered(x):
    padded = [np.pad(x, ((2, 0), (3, 8)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    rolled = np.roll(x, 1, 1) * np.roll(x, (-2, -8), (0, 1))
    return *padded, rolled, np.roll(x, 3, 1).max(1), (x * np.roll(x, -1, 1)).sum(), np.roll(x, 1, 1).cumsum(1)


@each_way
@pytest.mark.parametrize("width", [33, 300])
def test_borders(width, options):
    assert_equals_numpy(bordered, grids((9, width)), **options)


def test_symbolic_borders_suit_sizes_narrower_than_themselves():
    fast = tw.jit(bordered, dynamic=True)
    for shape in (40, 70), (2, 3), (3, 9), (5, 17):
        (x,) = grids(shape)()
        for got, wanted in zip(fast(x), bordered(x), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-5)


def smoothed_twice(x):
    e = np.exp(np.pad(x, 2, "edge"))
    once = np.tanh(e[:-2, 1:-1] + e[2:, 1:-1] + e[1:-1, :-2] + e[1:-1, 2:])
    return once[:-2, :-2] * once[2:, 2:] - once[1:-1, 1:-1]


def windowed(x):
    return sliding_window_view(np.exp(x), (3, 5)).max((2, 3)).sum(1)


def keeps_what_feeds_it(x):
    e = np.exp(x)
    return e, e[2:] - e[:-2]


def overwrites_its_input(x):
    e = np.exp(x)
    x[1:-1] = e[2:] - e[:-2]


@each_way
@pytest.mark.parametrize("function", [smoothed_twice, windowed, keeps_what_feeds_it, overwrites_its_input])
def test_halos(function, options):
    assert_equals_numpy(function, grids((67, 131)), **options)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(smoothed_twice, [(2000, 3000)]), (field_programs.unsharp_mask, [(3, 2000, 3000), 5])],
)
def test_a_chain_of_stencils_stores_nothing_between_them(function, shapes):
    assert "workspace" not in blocks_of(function, *shapes)


def diffuse(u, v, steps):
    for step in range(steps[0]):
        flow = np.exp(-v)
        u, v = u + 0.1 * (np.roll(u, 1, 0) + np.roll(flow, -1, 1) - 2 * u), 0.5 * (v + u) + step
    return u, v


def test_time_steps_alternate_between_buffers_for_any_number_of_them():
    fast, (u, v) = tw.jit(diffuse, target=cramped(HOST)), grids((20, 50), (20, 50))()
    for steps in (-1, 0, 1, 2, 5):
        for got, wanted in zip(fast(u, v, np.array([steps])), diffuse(u, v, [steps]), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-5)


def test_a_time_step_is_one_pass():
    steps = blocks_of(field_programs.gray_scott, (512, 512), (512, 512)).split("in range(0, 4)")[1]
    assert steps.count("block_") == 2


def short_axes(x, y):
    pairs = np.stack([x * 2, y - 1, x * y], -1).reshape(len(x), -1)
    return (
        (x[:, :3] * -0.0).sum(1),
        x[:, :4].max(1),
        x[:, :2] @ y[:2],
        pairs,
        pairs @ pairs[0],
        pairs.T @ pairs,
    )


@each_way
def test_short_axes(options):
    assert_equals_numpy(short_axes, grids((19, 40), (19, 40)), **options)


def channels(image, gains, share):
    red, green = image[..., 0], image[..., -1]
    stacked = np.stack([red - green, red * green, green], -1)
    image[..., ::-1] *= gains
    return stacked, stacked / np.abs(stacked).sum(-1, keepdims=True), image * share, red.repeat(len(gains), 1)


@each_way
@pytest.mark.parametrize("count", [2, 3, 4])
def test_interleaved_channels(count, options):
    assert_equals_numpy(channels, grids((5, 43, count), count, (5, 43, 1)), **options)


def test_channels_are_stored_together():
    program = tw.jit(np.multiply, target=AVX2).compile(*grids((4096, 3), 3)())
    assert "vextractps" not in program._compiled.assembly()


def filtered(x, taps):
    return np.convolve(x[0], taps, "same"), sliding_window_view(x * 2 - 1, len(taps), 1)[:, ::3] @ taps


@each_way
def test_filters(options):
    assert_equals_numpy(filtered, grids((2, 301), 21), **options)


def test_a_short_sum_of_negative_zeros_is_positive():
    assert not np.signbit(tw.jit(lambda x: x.sum(1))(np.full((40, 3), -0.0))).any()


@pytest.mark.parametrize("machine", [HOST, cramped(HOST)], ids=["host", "cramped"])
@pytest.mark.parametrize(
    ("program", "size"),
    [
        (field_programs.gravity, (131,)),
        (field_programs.int4_matvec, (70, 256)),
        (field_programs.drawdown, (70, 150)),
        (field_programs.column_summary, (3000, 3)),
        (field_programs.logistic_loss, (700, 19)),
    ],
)
def test_programs_that_share_or_turn_their_operands(program, size, machine):
    make, _ = field_programs.CASES[program]
    assert_equals_numpy(program, lambda: make(np.random.default_rng(0), *size), 1e-3, target=machine)


def framed(u, steps):
    new = u.copy()
    new[1:-2, 3:] += np.exp(u[3:, :-3])
    padded = np.pad(new, ((1, 1), (0, 2)), constant_values=3)
    state = padded[2:, 2:] - padded[:-2, :-2]
    for _ in range(steps[0]):
        state[1:-1, 1:-1] = (state[2:, 1:-1] + state[:-2, 1:-1] + state[1:-1, 2:] + state[1:-1, :-2]) / 4
    return new, state


@pytest.mark.parametrize("options", WAYS[1:], ids=["tiled", "symbolic"])
def test_an_interior_is_written_with_its_frame(options):
    assert_equals_numpy(framed, lambda: [*grids((67, 131))(), np.array([3])], **options)


def test_a_symbolic_stencil_is_one_pass_even_if_its_interior_may_be_empty():
    fast = tw.jit(field_programs.heat_step, dynamic=True, target=cramped(HOST))
    for shape in (30, 40, 50), (1, 1, 1), (2, 9, 40), (5, 1, 19), (3, 3, 2), (3, 3, 3), (0, 4, 4):
        (u,) = grids(shape, dtype=np.float64)()
        np.testing.assert_allclose(fast(u), field_programs.heat_step(u))
    assert (fast.compilations, fast.compile(u).ir("block").count("def block_")) == (1, 1)


def test_a_large_stencil_with_a_fixed_frame_is_one_pass():
    assert blocks_of(field_programs.heat_step, (100, 100, 100)).count("def block_") == 1


def test_an_update_that_may_keep_old_values_has_no_masked_store():
    def update(x, y):
        x[y > 0] = 3

    program = tw.jit(update, target=AVX2).compile(*grids(4096, 4096)())
    assert "maskmov" not in program._compiled.assembly()


def eliminated(a):
    a = a + len(a) * np.eye(len(a), dtype=a.dtype)
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def pivots_on_what_it_changes(a):
    for k in range(6):  # A shorter loop would be written out.
        a = np.minimum(a, a[:, k, None] - a[k])
    a -= a[-1]
    return a


@each_way
@pytest.mark.parametrize("function", [eliminated, pivots_on_what_it_changes])
def test_updates_by_a_row_and_a_column_of_their_own(function, options):
    assert_equals_numpy(function, grids((70, 70)), **options)


def test_an_update_by_its_own_row_copies_only_that():
    workspace = re.findall(r"\[(.*)\] = workspace", blocks_of(pivots_on_what_it_changes, (700, 700)))
    assert workspace.count("700, 700") == 1


def test_choices_along_many_short_axes_give_little_code():
    def halves(x):
        for axis in (0, 1, 2, 3, 4):
            x = np.where(np.arange(4).reshape(4, *[1] * axis) < 2, x, x * 2 + 1)
        return x

    assert assert_equals_numpy(halves, grids((4,) * 5)).ir("tile").count("result0[") <= 16


def bytes_in_rows(x):
    x[:, 1:] += np.roll(x, 1, 0)[:, 1:]  # In place, where no point may run twice.
    return np.roll(x, 1, 1) + x, x[:, ::2].astype(np.float32)


def test_rows_of_bytes_end_right_at_any_symbolic_length():
    fast = tw.jit(bytes_in_rows, dynamic=True)
    for width in 70, 0, 1, 15, 31, 32, 33, 34, 65, 131:
        x = np.random.default_rng(width).integers(0, 256, (3, width), np.uint8)
        for got, wanted in zip(fast(x.copy()), bytes_in_rows(x), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)

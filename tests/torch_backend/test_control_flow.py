"""`torch.cond` and `torch.while_loop` stay inside one program."""

import pytest
import torch
from torch.testing import assert_close

from tilewright.torch import FallbackWarning, watch


def compiled(function, dynamic=None):
    return torch.compile(function, backend="tilewright", fullgraph=True, dynamic=dynamic)


def best_path(emissions, transitions):
    def step(t, best):
        return t + 1, (best[:, None] + transitions).amax(0) + emissions.index_select(0, t[None])[0]

    return torch.while_loop(lambda t, _: t < len(emissions), step, (torch.tensor(1), emissions[0] * 2))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_counted_loop(dynamic):
    fast = compiled(best_path, dynamic)
    for steps in (9, 4) if dynamic else (1, 9):
        emissions, transitions = torch.randn(steps, 5), torch.randn(5, 5)
        expected = emissions[0] * 2
        for emission in emissions[1:]:
            expected = (expected[:, None] + transitions).amax(0) + emission
        with watch() as calls:
            assert_close(tuple(fast(emissions, transitions)), (torch.tensor(steps), expected))
        assert len(calls) == 1
        assert "break" not in calls[0].program.ir("tile")


@pytest.mark.parametrize(("start", "stride"), [(-2, 1), (5, 1), (0, 2)])
def test_a_counter_from_any_start(start, stride):
    def function(x):
        def step(total, i):
            return total * 2 + i, i + stride

        return torch.while_loop(lambda _, i: i < 4, step, (x, torch.full((), start)))

    x, i = torch.ones(2), start
    while i < 4:
        x, i = x * 2 + i, i + stride
    assert_close(tuple(compiled(function)(torch.ones(2))), (x, torch.tensor(i)))


def test_a_branch_inside_a_loop_on_values():
    def collatz(start):
        def step(n, count):
            return torch.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, (n,)), count + 1

        return torch.while_loop(lambda n, _: n != 1, step, (start, torch.zeros_like(start)))[1]

    fast, start = compiled(collatz), torch.tensor(27)
    assert [fast(each).item() for each in (start, torch.tensor(1), torch.tensor(6))] == [111, 0, 8]
    assert start == 27


def test_only_the_arm_that_is_taken_can_fail():
    def function(x, index):
        return torch.cond((index < 3).all(), lambda: x[index] * 2, lambda: x[:1] - 1)

    fast, x = compiled(function), torch.tensor([1.0, 2.0, 3.0])
    assert [fast(x, torch.tensor([index])).item() for index in (2, 7)] == [6, 0]


def test_an_arm_that_we_cannot_compile_leaves_the_branch_to_pytorch():
    fast = compiled(lambda x: torch.cond(x.sum() > 0, torch.lgamma, lambda x: x.exp(), (x + 1,)) * 2)
    x = torch.rand(4)
    with pytest.warns(FallbackWarning, match="cond"):
        assert_close(fast(x), torch.lgamma(x + 1) * 2)


def test_the_gradient_of_a_branch():
    fast = compiled(lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * x, (x,)).sum())
    for x, expected in ((torch.ones(3), torch.ones(3).cos()), (-torch.ones(3), torch.full([3], -2.0))):
        fast(x.requires_grad_()).backward()
        assert_close(x.grad, expected)


def test_counts_of_repeats_must_add_up_to_the_given_size():
    fast = compiled(lambda counts: torch.repeat_interleave(counts, output_size=4))
    assert fast(torch.tensor([1, 0, 3])).tolist() == [0, 2, 2, 2]
    for counts in ([1, 0, 2], [1, 5, 2], [3, -1, 2]):
        with pytest.raises(ValueError):
            fast(torch.tensor(counts))

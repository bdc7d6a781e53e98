"""The symbolic simplifier against brute force, on seeded random expressions.

`python -m tests.ir.test_symbolic FIRST STOP` checks more seeds than the tests do.
"""

import operator
import random

import numpy as np
import pytest

from tests.programs.seeds import check_from_command_line
from tilewright.ir import interpreter
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Var

SEEDS = range(10)


class World:
    """Some variables, every point that they can take together, and random expressions over them.

    If it `is_large`, sizes reach the greatest that there are, and the points are a sample that favours ends.
    """

    def __init__(self, seed, is_large=False):
        self.random = random.Random(seed)
        pick, self.scale = self.random.choice, self.random.choice([64, 1 << 20]) if is_large else 1
        self.n = n = Var("n", pick([sym.LARGEST_SIZE if is_large else 5, None]), low=1)
        m = Var("m", 9 * self.scale, low=-4 * self.scale, multiple=4)
        size = pick([self.random.randint(5, 14) * self.scale, 2 * n + 1, sym.maximum(m + n, 0)])
        tile = pick([2 * self.scale, 3, 4, n])
        self.t = t = Var("t", sym.ceil_divide(size, tile))
        self.i, self.j = Var("i", sym.minimum(tile, size - tile * t)), Var("j", pick([n, n, t + 1, n - t]))
        self.k = Var("k", pick([1, 3, 4]))
        variables = [n, m, t, self.i, self.j, self.k]
        points = [{}]
        for v in variables:
            points = [point | {v: x} for point in points for x in self._range(v, point, is_large)]
        kind = object if is_large else int
        self.points = {v: np.array([point[v] for point in points], kind) for v in variables}

    def _range(self, variable, point, is_large):
        stop = sym.substitute(variable.size, point) if variable.extent is not None else 5 * self.scale**3
        values = range(variable.low, stop, variable.multiple)
        return {values[0], values[-1], self.random.choice(values)} if is_large and values else values

    def values(self, value):
        return interpreter.integer(value, self.points) + 0 * self.points[self.n]

    def leaf(self):
        value = self.random.choice([*self.points, self.random.randint(-9, 9)])
        return value, self.values(value)

    def divisor(self):
        symbolic = [self.n, 2 * self.n, self.n + 1, self.k + 1, self.n * self.n, sym.minimum(self.n, 3)]
        value = self.random.choice([1, 2, 3, 4, 6, 8, 12, 2 * self.scale, *symbolic])
        return value, self.values(value)

    def expression(self, depth=4):
        """A simplified expression, and its values worked out without the simplifier."""
        if depth == 0 or self.random.random() < 0.1:
            return self.leaf()
        symbolic, plain, other = self.random.choice(
            [
                (operator.add, np.add, None),
                (operator.add, np.add, None),
                (operator.sub, np.subtract, None),
                (operator.mul, np.multiply, self.leaf),
                (operator.mul, np.multiply, self.divisor),
                (operator.floordiv, np.floor_divide, self.divisor),
                (operator.mod, np.mod, self.divisor),
                (sym.minimum, np.minimum, None),
                (sym.maximum, np.maximum, None),
            ]
        )
        (a, x), (b, y) = (
            self.expression(depth - 1),
            other() if other else self.expression(depth - 2 + (depth == 1)),
        )
        return symbolic(a, b), plain(x, y)

    def expressions(self):
        return [self.expression(self.random.randint(1, 4)) for _ in range(40)]


@pytest.mark.parametrize("seed", SEEDS)
def test_values_bounds_divisors_and_text(seed):
    world = World(seed, is_large=seed % 3 == 0)
    names = {v.name: values for v, values in world.points.items()} | {"min": np.minimum, "max": np.maximum}
    for value, truth in world.expressions():
        assert np.array_equal(world.values(value), truth), value
        low, high = sym.bounds(value)
        assert low <= truth.min() and truth.max() <= high, value
        divisor = sym.known_divisor(value)
        assert not (truth % divisor if divisor else truth).any(), value
        assert (eval(sym.text(value), names) == truth).all(), value


@pytest.mark.parametrize("seed", SEEDS)
def test_at_most_proves_nothing_false(seed):
    """Each claim is false by just one. Proofs get furthest where both sides have the same parts."""
    world = World(seed, is_large=seed % 3 == 0)
    for (a, x), other in zip(world.expressions(), world.expressions(), strict=True):
        (d, z), (c, w) = world.divisor(), world.leaf()
        alike = [((a + c) // d * d, (x + w) // z * z), (sym.minimum(a, c), np.minimum(x, w)), (c, w)]
        for b, y in (other, world.random.choice(alike)):
            assert not sym.at_most(a, b + int((x - y).max()) - 1), (a, b)
            assert not sym.at_most(b, a + int((y - x).max()) - 1), (a, b)


@pytest.mark.parametrize("seed", SEEDS)
def test_substitution_and_coefficients(seed):
    world = World(seed)
    k, last = world.k, world.k.size - 1
    for value, truth in world.expressions():
        at_zero = world.values(sym.substitute(value, {k: 0}))
        assert np.array_equal(at_zero[world.points[k] == 0], truth[world.points[k] == 0]), value
        mirrored = interpreter.integer(value, world.points | {k: last - world.points[k]})
        assert (world.values(sym.substitute(value, {k: last - k})) == mirrored).all(), value
        if (slope := sym.coefficient(value, k)) is not None:
            assert np.array_equal(at_zero + world.values(slope * k), truth), value


@pytest.mark.parametrize("seed", SEEDS)
def test_extremes_are_exact(seed):
    world = World(seed)
    inner = [world.k, world.j, world.i]
    outer = np.stack([values for v, values in world.points.items() if v not in inner])
    groups = np.unique(outer, axis=1, return_inverse=True)[1]
    for value, truth in world.expressions():
        for greatest, pick in ((False, np.min), (True, np.max)):
            if (found := sym.extreme(value, inner, greatest)) is not None:
                expected = np.array([pick(truth[groups == group]) for group in range(groups.max() + 1)])
                assert np.array_equal(world.values(found), expected[groups]), value


def test_what_tiling_relies_on():
    t = Var("t", 16)
    i, j = Var("i", sym.minimum(64, 1000 - 64 * t)), Var("j", 7)
    row = 64 * t + i
    assert sym.at_most(row, 999) and not sym.at_most(row, 998)
    assert (row // 64, row % 64) == (t, i)
    assert ((7 * row + j) // 7, (7 * row + j) % 7) == (row, j)
    assert sym.bounds(row % 10) == (0, 9)


@pytest.mark.parametrize("seed", SEEDS)
def test_absorbing_keeps_the_value(seed):
    world = World(seed)
    for (a, x), (b, y) in zip(world.expressions(), world.expressions(), strict=True):
        value = sym.absorbed(sym.minimum(a + 3, b) - a)
        assert np.array_equal(world.values(value), np.minimum(x + 3, y) - x), (a, b)


def test_tiles_of_a_symbolic_size():
    n = stop = Var("n", sym.LARGEST_SIZE)
    for _ in range(3):
        start = 64 * Var("t", sym.ceil_divide(stop, 64))
        stop = sym.minimum(start + 64, stop)
        assert sym.at_most(start + 1, stop) and sym.at_most(stop, n) and not sym.at_most(start + 2, stop)
        assert sym.bounds(sym.absorbed(stop - start)) == (1, 64)


def test_a_limit_always_shows_in_the_bounds():
    n, start = Var("n", 1000), Var("start", 1000)
    length = sym.minimum(start + 2, n) - start
    assert sym.at_most(length, 2) and sym.most(sym.minimum(length, 16)) <= 16


def test_pages_of_a_symbolic_size():
    page, length = Var("page", sym.LARGEST_SIZE), Var("length", 2**31, -(2**31))
    p = Var("p", sym.maximum(sym.ceil_divide(length, page), 0))
    assert sym.at_most(1, length - p * page) and not sym.at_most(2, length - p * page)
    assert sym.at_most(0, sym.minimum(page, length - p * page))


def test_digits_in_a_base_with_several_terms():
    n = Var("n", 100)
    i, j = Var("i", 7), Var("j", n + 1)
    assert ((i * (n + 1) + j) // (n + 1), (i * (n + 1) + j) % (n + 1)) == (i, j)


def check(seed):
    test_values_bounds_divisors_and_text(seed)
    test_at_most_proves_nothing_false(seed)
    test_substitution_and_coefficients(seed)
    test_extremes_are_exact(seed)
    test_absorbing_keeps_the_value(seed)


if __name__ == "__main__":
    check_from_command_line(check)

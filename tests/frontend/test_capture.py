"""Whatever a function reads from outside is guarded, and its side effects happen once."""

import collections
import dataclasses
import enum
import functools
import math
import sys
import types

import numpy as np
import pytest
from frontend.following import X, follows, module, setting

import tilewright as tw


def test_a_global_int_is_guarded_by_value():
    m = module("N = 1000\ndef f(x): return x * N")
    assert follows(m.f, setting(m, "N", int("1000")), setting(m, "N", 3), setting(m, "N", 1000)) == 2


def test_a_global_float_becomes_a_run_time_value_once_it_changes():
    m = module("RATE = 0.5\ndef f(x): return x * RATE")
    assert follows(m.f, *(setting(m, "RATE", rate) for rate in (0.25, 0.125, math.nan))) == 2


def test_the_sign_of_a_zero_counts():
    m = module("ZERO = 0.0\ndef f(x): return np.copysign(x, ZERO)")
    follows(m.f, setting(m, "ZERO", -0.0))


def test_a_global_array_is_a_hidden_argument():
    m = module("W = np.ones(4, 'f4')\ndef f(x): return x * W")
    assert follows(m.f, lambda: m.W.fill(3), setting(m, "W", X + 1)) == 1
    assert follows(m.f, setting(m, "W", np.ones(4)), setting(m, "W", 2)) == 3


def test_a_global_array_can_be_written():
    m = module("TOTAL = np.zeros(4, 'f4')\ndef f(x):\n global TOTAL\n TOTAL += x")
    total, fast = m.TOTAL, tw.jit(m.f)
    fast(X), fast(X)
    assert m.TOTAL is total
    assert (total.tolist(), fast.compilations) == ((2 * X).tolist(), 1)


def test_a_constant_is_folded_and_guarded_by_identity():
    source = np.ones(4, np.float32)
    m = module("def f(x): return x * W")
    m.W = tw.constant(source)
    with pytest.raises(ValueError, match="WRITEABLE"):
        m.W.flags.writeable = True
    assert follows(m.f, lambda: source.fill(9), setting(m, "W", tw.constant(X))) == 2


def test_helpers_are_guarded_with_their_code_defaults_and_globals():
    m = module(
        "K = 2\ndef g(x, a=1, *, b=2): return x * K + a - b + np.zeros(4, 'f4')\ndef f(x): return g(x)"
    )
    changes = (
        setting(m, "K", 3),
        setting(m.g, "__defaults__", (5,)),
        lambda: m.g.__kwdefaults__.update(b=7),
        setting(m.g, "__code__", (lambda x, a=0, *, b=0: x - a).__code__),
        setting(m, "g", np.negative),
    )
    assert follows(m.f, *changes) == 6


def test_a_new_global_shadows_a_builtin():
    m = module("def f(x): return abs(x - 2)")
    assert follows(m.f, setting(m, "abs", np.square)) == 2


def test_other_modules_are_guarded(monkeypatch):
    settings = module("N = 2")
    monkeypatch.setitem(sys.modules, "user_settings", settings)

    def f(x):
        import numpy
        from numpy import zeros
        from user_settings import N

        out = zeros(4, numpy.float32)
        out += x * settings.N + N
        return out

    assert follows(f, setting(settings, "N", 3)) == 2


def test_closures_are_guarded():
    scale, bias = 2, np.ones(4, np.float32)

    def power(x, n):
        return x if n == 0 else power(x, n - 1) * scale + bias

    def rebind():
        nonlocal scale
        scale = 5

    assert follows(lambda x: power(x, 2), rebind, lambda: bias.fill(4)) == 2


def test_a_fresh_function_with_the_same_code_reuses_the_program():
    def adder(bias):
        return lambda x: x + bias

    fast = tw.jit(lambda f, x: f(x))
    for k in range(3):
        np.testing.assert_array_equal(fast(adder(X * k), X), X + X * k)
    assert fast.compilations == 1


def test_containers_guard_only_what_was_read():
    table = {"scale": 2, "layers": [X, X + 1], "unread": 0}

    def f(x):
        for weight in table["layers"]:
            x = x * weight
        return x * table["scale"] + table.get("bias", 0)

    assert follows(f, lambda: table.update(unread=1, other=2), lambda: table["layers"].reverse()) == 1
    assert (
        follows(f, lambda: table["layers"].append(X), lambda: table.update(bias=1), table["layers"].clear)
        == 4
    )


def test_containers_behave_as_themselves():
    arrays, shape, names, weights = [X, X + 1], [2, 4], {"a"}, collections.OrderedDict(a=1, b=2)

    def f(x):
        assert isinstance(arrays, list) and type(arrays) is list and not callable(arrays)
        assert [1] + shape == [1, 2, 4] and shape + shape == [2, 4, 2, 4] and shape[::-1] == [4, 2]  # noqa: RUF005
        assert {**weights} == dict(weights) == weights and isinstance(weights, collections.abc.Mapping)
        total = sum(value for key, value in weights.items() if key in names)
        return np.concatenate(arrays).reshape(shape) * total + x[shape[:1]] + np.array(shape).sum()

    assert follows(f, lambda: names.add("b"), lambda: weights.update(c=1)) == 3


class Base:
    offset = 1

    def __init__(self, weight):
        self.weight = weight

    def __call__(self, x):
        out = np.zeros(4, np.float32)
        out += x * self.weight + self.offset
        return out


class Layer(Base):
    def __init__(self, weight):
        super().__init__(weight * 2)

    @property
    def doubled(self):
        return self.weight * 2

    @staticmethod
    def flip(x):
        return -x

    @classmethod
    def shift(cls, x):
        return x + cls.offset

    def __call__(self, x):
        return self.shift(self.flip(super().__call__(x))) + self.doubled + getattr(self, "extra", 0)


def test_objects_are_read_through(monkeypatch):
    layer = Layer(X)
    assert follows(layer, lambda: layer.weight.fill(2), setting(layer, "weight", X + 3)) == 1
    changes = (
        lambda: monkeypatch.setattr(Base, "offset", 7),
        setting(layer, "extra", 4),
        setting(layer, "flip", np.abs),
        lambda: monkeypatch.setattr(Base, "__call__", lambda self, x: x),
    )
    assert follows(layer.__call__, *changes) == 5


def test_objects_made_while_tracing_run_lifted_code(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Pair:
        first: np.ndarray

        def total(self):
            return self.first + Base.offset

    def f(x):
        layer = Layer(x)
        assert type(layer) is Layer and isinstance(layer, Base)
        return Pair(layer(x)).total()

    assert follows(f, lambda: monkeypatch.setattr(Base, "offset", 7)) == 2


def test_identity_of_objects_is_guarded():
    class Mode:
        pass

    Colour = enum.Enum("Colour", "RED GREEN")
    for special, other in [(Mode(), Mode()), (object(), object()), (Colour.RED, Colour.GREEN)]:
        for order in ((special, other), (other, special)):
            fast = tw.jit(lambda x, mode: x + (mode is special))  # noqa: B023
            for mode in order:
                assert fast(X, mode)[0] == (mode is special)


def test_partials_and_jitted_functions_are_looked_through():
    m = module("K = 2\ndef g(x, w, k): return x * w + k * K")
    weight, inner = X + 1, tw.jit(m.g)
    bound = functools.partial(inner, w=weight, k=3)
    fast = tw.jit(lambda x: bound(x) + tw.jit(m.g)(x, 1, 1))
    for m.K in (2, 3):
        weight += 1
        np.testing.assert_array_equal(fast(X), m.g(X, weight, 3) + m.g(X, 1, 1))
    assert (fast.compilations, inner.compilations) == (2, 0)


def test_side_effects_happen_once_for_each_trace():
    m = module("n = 0\ndef bump():\n global n\n n += 1")
    calls, counts, state, traces = [], collections.Counter(), types.SimpleNamespace(n=0), 0

    class Tally:
        n = 0

    @tw.jit
    def f(x):
        nonlocal traces
        traces += 1
        m.bump()
        calls.append(len(calls))
        counts["f"] += 1
        state.n += 1
        Tally.n += 1
        state.seen = hasattr(state, "seen")
        return x + 1

    for _ in range(3):
        f(X), f(X[:2])
    assert (traces, m.n, counts["f"], state.n, Tally.n, f.compilations) == (2,) * 6
    assert calls == [0, 1]


def test_a_side_effect_leaves_the_rest_of_its_object_guarded():
    state = {"calls": 0, "scale": 2}

    def f(x):
        state["calls"] += 1
        return x * state["scale"]

    fast = tw.jit(f)
    fast(X)
    state["scale"] = 3
    np.testing.assert_array_equal(fast(X), X * 3)


def test_taking_from_an_argument_is_never_stale():
    fast = tw.jit(lambda x, options: x * options.pop("scale"))
    assert [fast(X, {"scale": scale})[1] for scale in (2, 3)] == [2, 3]


def test_attributes_and_items_update_in_place():
    @tw.jit
    def step(model, weights):
        model.weight -= 1
        weights["w"] += 1

    model, weights = Base(X.copy()), {"w": X.copy()}
    step(model, weights), step(model, weights)
    assert (model.weight[0], weights["w"][0], step.compilations) == (-2, 2, 1)


def test_a_traced_array_cannot_escape():
    kept, state, last = [], types.SimpleNamespace(), None

    def assign(x):
        nonlocal last
        last = x + 1

    for leak in (lambda x: kept.append([x + 1]), lambda x: setattr(state, "x", x * 2), assign):
        with pytest.raises(tw.CompileError, match=r"test_capture.py:\d+: a traced array can't be stored"):
            tw.jit(leak)(X)
    assert (kept, vars(state), last) == ([], {}, None)


def test_a_value_that_never_repeats_is_refused():
    class Clock:
        ticks = 0

        def __getattr__(self, name):
            self.ticks += 1
            return self.ticks

    with pytest.raises(tw.CompileError, match=r"different each time: clock\.now"):
        tw.jit(lambda x, clock: x + clock.now)(X, Clock())


def test_pythons_own_errors_come_out_as_they_are():
    class OwnError(Exception):
        pass

    def fails(x):
        raise OwnError

    undefined = module("def f(x): return nowhere").f
    for function, error in [(fails, OwnError), (undefined, NameError)]:
        with pytest.raises(error):
            tw.jit(function)(X)


def test_methods_of_named_tuples_and_decorated_helpers_are_lifted():
    m = module("""
import typing
K = 2
class Affine(typing.NamedTuple):
    weight: object
    def apply(self, x):
        (weight,) = self
        return x * self.weight * weight * K
@np.errstate(all="ignore")
def quiet(x): return x * K
OUTER = Affine(np.ones(4, "f4"))
""")
    for f in (lambda x: m.OUTER.apply(x), lambda x: m.Affine(x).apply(x), m.quiet):
        assert follows(f, lambda: setattr(m, "K", m.K + 1)) == 2


def test_asking_for_a_type_does_not_tie_the_program_to_an_instance():
    @tw.jit
    def f(layer, k):
        assert isinstance(layer, Base) and type(layer.weight) is np.ndarray and type(k) is float
        return layer.weight * k, np.float32

    assert [f(Base(X), k)[1] for k in (1.0, 2.0)] == [np.float32] * 2
    assert f.compilations == 1


def test_a_change_made_during_the_trace_is_not_undone():
    scale = 2

    @functools.cache  # Library code runs this unlifted, as another thread would.
    def meddle():
        nonlocal scale
        scale = 3

    def f(x):
        meddle()
        return x * scale

    assert (tw.jit(f)(X)[1], scale) == (3, 3)


def test_everyday_python_works_on_stand_ins():
    Pair = collections.namedtuple("Pair", "first second")
    config = dataclasses.make_dataclass("Config", ["sizes"])([1, 2, 3, 4])

    def f(x):
        class Local:
            two = np.float32(2)

        pair = Pair._make([config.sizes * x, dataclasses.asdict(config)["sizes"]])
        return pair.first * Local.two + pair.second

    assert follows(f, config.sizes.reverse) == 2


@pytest.mark.parametrize(
    "making",
    [
        "return super().__call__()",
        "return type.__call__(cls)",
        "it = cls.__new__(cls); it.__init__(); return it",
    ],
)
def test_objects_made_through_a_metaclass_run_lifted_code(making):
    m = module(f"""
K = 2
class Meta(type):
    def __call__(cls): {making}
class Scale(metaclass=Meta):
    def __init__(self): self.factor = K
def f(x): return x * Scale().factor
""")
    follows(m.f, setting(m, "K", 3))


def test_super_in_class_methods_runs_lifted_code():
    m = module("""
K = L = 2
class Base:
    def __new__(cls):
        it = super().__new__(cls)
        it.factor = K
        return it
    @classmethod
    def shift(cls): return L + cls.own
class Derived(Base):
    own = 1
    def __new__(cls): return super().__new__(cls)
    @classmethod
    def shift(cls): return super().shift() + 1
def f(x): return x * Derived().factor + Derived.shift()
""")
    follows(m.f, setting(m, "K", 3), setting(m, "L", 4), setting(m.Derived, "own", 5))


def test_an_object_that_is_kept_outside_keeps_plain_numbers():
    m = module("""
K, kept = 2, {}
class Scale:
    def __init__(self): self.factor = K
def f(x):
    if K not in kept: kept[K] = Scale()
    return x * kept[K].factor
""")
    follows(m.f, setting(m, "K", 3), setting(m, "K", 4))
    assert {type(scale.factor) for scale in m.kept.values()} == {int}


def test_a_list_that_is_stored_outside_stays_one_list():
    m = module("""
import types
state, other = types.SimpleNamespace(scales=[3]), types.SimpleNamespace()
def f(x, first=1):
    before = state.scales
    state.scales = scales = [first]
    scales.append(4)
    y = x * len(state.scales)
    state.scales = before
    return y
""")
    follows(m.f, setting(m.state, "scales", [5, 6, 7]))
    with pytest.raises(tw.CompileError, match="a list is changed after it is stored in state"):
        tw.jit(m.f)(X, m.other)

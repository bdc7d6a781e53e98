"""User code and state stay guarded when a library's object stands between them and the function."""

import argparse
import collections
import contextvars
import copy
import functools
import itertools
import logging
import os
import threading
import types
import weakref

import numpy as np
import pytest
from frontend.following import X, follows, module, setting

import tilewright as tw

PRELUDE = """
import contextlib, copy, dataclasses, enum, functools, reprlib, typing
K = 2
def scaled(x): return x * K

@functools.singledispatch
def generic(x): raise TypeError
generic.register(np.ndarray, scaled)

@contextlib.contextmanager
def factor(): yield K

@contextlib.contextmanager
def pushing(stack):
    stack.append(K)
    yield
    del stack[-1]

@pushing(STACK := [1])
def nested(x): return x * sum(STACK)

class Mode(enum.Enum):
    A, B = 1, 2
    def apply(self, x): return x * K if self is Mode.A else x + K * self.value

class Level(enum.IntEnum):
    LOW, HIGH = 1, 3
    @property
    def weight(self): return K

@dataclasses.dataclass
class Open:
    a: int
    def apply(self, x): return x * self.a * K
    def again(self): return self.__class__(self.a + 1)
    @functools.singledispatchmethod
    def visit(self, x): return x * self.a + K
    twice = functools.partialmethod(apply)

@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    a: int
    b: int = dataclasses.field(init=False)
    def __post_init__(self): object.__setattr__(self, "b", K)

class Pair(typing.NamedTuple):
    a: int
    b: int
    def apply(self, x): return x * self.a * K

class Table(dict):
    def apply(self, x): return x * self["a"] * K

class Made:
    def __new__(cls, a):
        made = super().__new__(cls)
        made.a = a * K
        return made

class Single(type):
    instances = {}
    def __call__(cls):
        if cls not in Single.instances:
            Single.instances[cls] = super().__call__()
        return Single.instances[cls]

class Settings(metaclass=Single):
    def apply(self, x): return x * K
Settings()

class Callable:
    def __call__(self, x): return x * K

OPEN, FROZEN, PAIR, TABLE, MODE = Open(3), Frozen(3), Pair(3, 4), Table(a=3), Mode.B
BY_MODE = {Mode.A: 5, Mode.B: 7}
quiet = np.errstate(all="ignore")(Callable())
guarded = reprlib.recursive_repr()(scaled)
"""


@pytest.mark.parametrize(
    "body",
    [
        "return generic(x)",
        "return nested(x)",
        "return functools.wraps(scaled)(lambda y: scaled(y))(x)",
        "return quiet(x) + guarded(x)",
        "with factor() as k: return x * k",
        "return Mode.A.apply(x) + MODE.apply(x) + Mode(2).apply(x) + Mode['A'].apply(x)",
        "return sum(mode.apply(x) * BY_MODE[mode] for mode in Mode) + sum(m is MODE for m in BY_MODE)",
        "return (x * Level.HIGH.weight + Level.HIGH).astype('f4') + (Level.LOW < 2)",
        "return dataclasses.replace(OPEN, a=5).apply(x)",
        "return OPEN.again().apply(x) + (OPEN.__class__ is Open)",
        "return copy.copy(OPEN).apply(x) + copy.deepcopy([OPEN])[0].apply(x) + copy.copy(Open(1)).apply(x)",
        "return OPEN.visit(x)",
        "return Open(1).visit(x) + Open(1).twice(x) + OPEN.twice(x)",
        "return x * Frozen(1).b",
        "return x * dataclasses.replace(FROZEN, a=1).b + copy.copy(FROZEN).a",
        "return PAIR._replace(a=5).apply(x)",
        "return Pair(1, 2)._replace(a=5).apply(x) + Pair._make([1, 2]).apply(x) + copy.copy(PAIR).apply(x)",
        "return Table(a=1).apply(x)",
        "return x * Made(2).a",
        "return Settings().apply(x)",
        "return copy.copy(TABLE).apply(x)",
    ],
)
def test_user_code_behind_a_library_is_guarded(body):
    m = module(f"{PRELUDE}\ndef f(x):\n {body}")
    assert follows(m.f, setting(m, "K", 3)) == 2


def test_a_stack_of_scopes_is_guarded_as_it_was_found():
    m = module(f"{PRELUDE}\ndef f(x): return nested(x)")
    assert follows(m.f, lambda: m.STACK.append(5), lambda: m.STACK.reverse()) == 3


def test_a_new_registration_is_followed():
    m = module(f"{PRELUDE}\ndef f(x): return generic(x)")
    follows(m.f, lambda: m.generic.register(np.ndarray, np.negative))


def test_a_cache_is_asked_on_every_call():
    m = module("""
import functools
K = 2
@functools.lru_cache
def table(n): return np.arange(n, dtype="f4") * K
class Model:
    @functools.cache
    def scale(self): return K
MODEL = Model()
def f(x): return x * table(len(x)) + MODEL.scale()
""")
    changes = setting(m, "K", 3), m.table.cache_clear, lambda: m.table(4).fill(7), m.Model.scale.cache_clear
    assert follows(m.f, *changes) == 2


def test_copies_follow_their_originals():
    space, items = types.SimpleNamespace(k=2, w=X.copy()), collections.deque([1, 2], maxlen=2)

    def f(x):
        window = copy.copy(items)
        window.append(5)
        return x * copy.copy(space).k + copy.deepcopy(space).w + sum(window)

    follows(f, setting(space, "k", 3), lambda: space.w.fill(3), lambda: items.append(9))


@pytest.mark.parametrize("kind", [types.SimpleNamespace, argparse.Namespace])
def test_namespaces(kind):
    space, other = kind(k=2), kind(k=2)
    for f in (
        lambda x: x * space.k,
        lambda x: x * sum(vars(space).values()),
        lambda x: x + (space == other),
        lambda x: x + (space != other),
        lambda x: x + len(f"{space}"),
    ):
        follows(f, setting(space, "k", 30), setting(space, "k", 2))


def test_ordered_containers():
    queue, ordered = collections.deque([1, 2]), collections.OrderedDict(a=1, b=2)

    def f(x):
        return x * queue[0] + next(reversed(queue)) + next(iter(ordered.values())) + ordered.copy()["b"]

    follows(f, queue.rotate, lambda: ordered.move_to_end("a"), lambda: ordered.update(b=5))


@pytest.mark.parametrize("read", [lambda: os.environ.get("SCALE", "1"), lambda: os.getenv("SCALE", "1")])
def test_the_environment(monkeypatch, read):
    monkeypatch.delenv("SCALE", raising=False)
    changes = (functools.partial(monkeypatch.setenv, "SCALE", scale) for scale in "23")
    assert follows(lambda x: x * int(read()), *changes) == 3


def test_other_holders_of_state():
    class Model:
        k = 2

    model, event, variable = Model(), threading.Event(), contextvars.ContextVar("variable", default=1)
    reference = weakref.ref(model)

    def f(x):
        return x * reference().k + event.is_set() + variable.get()

    follows(f, setting(model, "k", 3), event.set, lambda: variable.set(5))


def test_logging_is_a_plain_side_effect(caplog):
    logger = logging.getLogger("traced")
    fast = tw.jit(lambda x: logger.warning("tracing") or x + 1)
    fast(X), fast(X)
    assert caplog.messages == ["tracing"]


@pytest.mark.parametrize(
    ("state", "use"),
    [
        (itertools.count(), next),
        (itertools.count().__next__, lambda take: take()),
        ((k for k in range(9)), next),
        ({"a": 1}.values(), sum),
        (functools.cmp_to_key(lambda a, b: a - b), lambda key: max(1, 2, key=key)),
    ],
)
def test_what_cannot_be_watched_is_refused(state, use):
    with pytest.raises(tw.CompileError, match=r"test_library_objects.py:\d+: state is a .* pass that in"):
        tw.jit(lambda x: x * use(state))(X)

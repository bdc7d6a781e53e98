"""Loops, branches and jumps on traced values, against plain Python."""

import collections
import copy
import itertools
import runpy
import textwrap
import types

import numpy as np
import pytest

import tilewright as tw
from tests.frontend.oracle import assert_same, program_of
from tilewright.frontend import flow
from tilewright.frontend.capture import History, capture
from tilewright.ir import control, tensor

X = np.arange(24, dtype=np.float32).reshape(6, 4) % 7 - 2


def cases(table):
    """Snippets of `x` and `n`, parted by blank lines. Each starts with a comment that names it."""
    texts = textwrap.dedent(table).strip().split("\n\n")
    return [pytest.param(text, id=text.partition("\n")[0][2:]) for text in texts]


def function_of(snippet):
    function, _ = program_of(f"x, n\n{snippet}", {"x": None, "n": None})
    function.__globals__.update(tw=tw, types=types, itertools=itertools, collections=collections)
    return function


def outcome(function, *arguments):
    arguments = copy.deepcopy(arguments)
    try:
        return function(*arguments), arguments
    except (ValueError, AssertionError, UnboundLocalError, IndexError, ZeroDivisionError) as error:
        return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")


def compare(function, counts=(0, 1, 3, 6), **options):
    compiled = tw.jit(function, **options)
    for count in counts:
        assert_same(outcome(compiled, X, np.array([count])), outcome(function, X, np.array([count])))
    return compiled


def nodes_of(function, *arguments, kind=tensor.Node):
    with flow.compiling(None):
        graph = capture(function, arguments or (X, np.array([3])), {}, History(), None).graph
    return [node for node in graph.nodes() if isinstance(node, kind)]


TRACED = """
    # swapped state
    a, b, trips = x[0] + 0, x[1] + 0, range(n[0])
    for _ in trips:
        a, b = b, a
    a, b

    # double buffering
    a, b = x[0].copy(), np.zeros(4, np.float32)
    for _ in range(n[0]):
        b[1:] = a[:-1] + 1
        a, b = b, a
    a, b

    # a step read at run time, which may be negative or zero
    total = np.float32(0)
    for i in range(5 * (n[0] < 3), 3, n[0] - 3):
        total = total + x[i, 0]
    total

    # a branch that writes an argument
    a = np.ones_like(x)
    if n[0] > 0:
        x[...] = np.exp(x)
    a + a

    # both arms write, through views
    row = x[2]
    if n[0] > 1:
        row[:2] = x[0, 2:]
    elif n[0]:
        x.T[0] += 1
    else:
        row *= 2
    row + 0

    # numbers that become tensors and floats
    total, scale, top = 0, 1, -np.inf
    for i in range(n[0] + 1):
        total += x[i % 6]
        scale = scale / 2
        top = np.maximum(top, x[i % 6])
    total * scale, top

    # break, continue and else
    count = 0
    for i in range(6):
        if i == n[0]:
            break
        if x[i, 0] < 0:
            continue
        count += 1
    else:
        count = -count
    count, i

    # a return from two loops
    for i in range(6):
        for j in range(n[0]):
            if x[i, j % 4] > 3:
                return i, j, x[i] * 2
    -1, -1, x[0] * 1

    # a variable changes its dtype after an early return
    if n[0] > 2:
        return x.sum().astype(np.int32)
    x = x.astype(np.int32)
    if n[0] > 0:
        return x.max()
    x.min()

    # while
    k, steps = int(n[0]) + 1, 0
    while k != 1:
        k = k // 2 if k % 2 == 0 else 3 * k + 1
        steps += 1
    steps

    # while True
    y = np.abs(x) + n[0].astype(np.float32)
    while True:
        y = y / 2
        if y.max() < 1:
            return y

    # a walrus in the test
    k = 0
    while (gap := n[0] - k) > 2:
        k += 2
    else:
        k += 100
    gap, k

    # short circuits protect an index
    i = 0
    while i < 6 and not (i >= n[0] or x[i, 1] > 3):
        i += 1
    i, bool(0 < n[0] <= 3 < 5), n[0] or n[0] + 7

    # containers
    state = {"h": x[0] * 1, "rest": [0, (x[1] * 1, None)]}
    for i in range(n[0]):
        count, (c, _) = state["rest"]
        state = {"h": state["h"] + c, "rest": [count + i, (c * 2, None)]}
    state["h"], state["rest"]

    # shapes that change
    rows = np.zeros((0, 4), np.float32)
    for i in range(n[0]):
        if x[i, 0] > -1:
            rows = np.concatenate([rows, x[i : i + 1]])
    rows, len(rows)

    # a view rebound in the loop
    rest, total = x, np.zeros(4, np.float32)
    while len(rest) > n[0]:
        total += rest[0]
        rest = rest[1:]
    total

    # names first bound inside
    for i in range(n[0]):
        y = x[i] + 1
    y, i

    # a name that only the first trip binds
    for i in range(n[0] + 1):
        if i == 0:
            h = x[0] * 1
        else:
            h = h * 2
    h

    # None in the first trip
    previous = None
    for i in range(n[0]):
        if previous is not None:
            x[i] += previous
        previous = x[i] * 2

    # assert and raise
    assert n[0] != 1, f"not {n[0]}"
    for i in range(n[0]):
        if i > 4:
            raise ValueError(f"row {i:3} is too far")
    x + 1

    # builtins
    total = 0.0
    for i, (a, b) in enumerate(zip(x[: n[0]], reversed(x)), 1):
        q, r = divmod(i, 2)
        total += float(max(a[0], b[0])) * q + min(r, abs(int(a[1] / 2)), 5) + bool(b[2])
    total

    # helpers and lambdas
    def first_above(row, limit):
        for j, value in enumerate(row):
            if value > limit:
                return j
        return -1
    sign = lambda k: 1 if k > 0 else -1
    total = 0
    for row in x[: n[0]]:
        total += sign(first_above(row, n[0]))
    total

    # a break from an unrolled loop
    y = x[0] * 1
    for name, scale in {"a": 2, "b": 3, "c": 5}.items():
        y *= scale
        if y.max() > n[0]:
            break
    y

    # tiles and parallel
    out = np.zeros_like(x)
    for i in tw.parallel(n[0]):
        for part in tw.tiles(i % 4 + 1, 2):
            out[i, part] = x[i, part] * part.stop
    out
"""


@pytest.mark.parametrize("snippet", cases(TRACED))
def test_run_time_control_flow(snippet):
    assert compare(function_of(snippet)).compilations == 1


STATIC = """
    # the body needs the index
    scales, table = [1, 2, 3, 4, 5, 6], {"w2": 3}
    for i in range(6):
        x = x * scales[i]
    for i in range(6):
        x = x + table.get(f"w{i}", 0)
    x

    # side effects
    rows, seen, box, numbers = [], {}, types.SimpleNamespace(total=0), iter(range(9))
    def note():
        nonlocal count
        count += 1
    count = 0
    for i in range(6):
        rows.append(x[i] * 2)
    for i in range(6):
        seen["last"] = x[i]
    for i in range(6):
        box.total += 1
    for i in range(6):
        x = x + next(numbers)
    for i in range(6):
        note()
    np.stack(rows), seen["last"] + 0, box.total, x, count

    # Python needs a value after the loop
    total, table = 0, np.zeros(6)
    for i in range(6):
        total += i
        table[i] = 6 - i
        x = x + 1
    x * list(range(20))[total] * math.sqrt(table[2])

    # ints that outgrow an int64
    power = 1
    for i in range(50):
        power = power * 3
        x = x + 1
    x * (power % 1000)

    # long loops on concrete values
    k, rows = 0, []
    while k < 100:
        x, k = x + k % 3, k + 1
    while len(rows) < 40:
        rows.append(k)
    x * rows[k - 61]

    # a dtype that changes in the first trip
    y = x.astype(np.int8)
    for i in range(6):
        y = y / 2
    y

    # arguments swapped and written
    a, b = x[:3], x[3:]
    for i in range(5):
        a += b
        a, b = b, a

    # exceptions and finally
    log = []
    for i in range(6):
        try:
            if i == 1:
                continue
            log.append([1, 2, 3][i])
            if i == 2:
                raise KeyError(i)
        except Exception:
            log.append(-1)
            if i == 4:
                break
        else:
            log.append(0)
        finally:
            log.append(9)
    log, x + 1

    # generators
    def evens(stop):
        for i in range(stop):
            if i % 2 == 0:
                yield i
    sum(x[i] for i in evens(6) if i or True)
"""


@pytest.mark.parametrize("snippet", cases(STATIC))
def test_static_control_flow_is_plain_python(snippet):
    compare(function_of(snippet), counts=[1])


REFUSED = """
    # side effect
    rows = []
    for i in range(n[0]):
        rows.append(x[i])

    # needs a value
    for i in range(n[0]):
        x = x * [1, 2, 3][i]

    # float32.* on one path and int32
    y = x if n[0] else x.astype(np.int32)

    # None on one path
    if n[0]:
        return x + 1
    pass

    # may not reach an argument
    y = x[0] if n[0] else x[1]
    y += 1

    # read after this write
    a = x + 1
    b = a if n[0] else x + 2
    a += 1
    b

    # can't be caught
    try:
        assert n[0] > 0
    except AssertionError:
        x = x + 1

    # only a built-in exception
    if n[0]:
        raise np.linalg.LinAlgError("singular")

    # can't pass through
    try:
        if n[0]:
            return x + 1
    finally:
        x += 1

    # without end
    for i in itertools.count():
        if n[0] < i:
            break

    # whether these are one array
    (x if n[0] else x + 1) is x
"""


@pytest.mark.parametrize("snippet", cases(REFUSED))
def test_refusals_name_the_line_and_the_reason(snippet):
    with pytest.raises(tw.CompileError, match=rf"snippet\d+\.py:\d+: .*{snippet.splitlines()[0][2:]}"):
        tw.jit(function_of(snippet))(X.copy(), np.array([1]))


def test_a_long_loop_is_as_small_as_a_short_one():
    def recurrence(steps):
        def run(x, n):
            h, offset = np.zeros(4, np.float32), 0
            for _ in range(steps):
                scratch = np.tanh(h + x[offset % 6])
                h = scratch * 0.5
                offset += 2
            return h

        return run

    assert len(nodes_of(recurrence(10))) == len(nodes_of(recurrence(10_000)))
    (loop,) = nodes_of(recurrence(10), kind=control.Loop)
    assert len(loop.parameters) == 1
    assert not nodes_of(recurrence(4), kind=control.Loop)


def test_writes_are_updates_of_a_parameter_and_bounds_drop_branches():
    def scale_rows(x, n):
        for i in tw.parallel(len(x)):
            if 0 <= i < 6:
                x[i] *= 2

    (loop,) = nodes_of(scale_rows, kind=control.Control)
    assert loop.independent and not loop.effects
    assert loop.results[0].base is loop.parameters[0]


@pytest.mark.parametrize("form", ["{} n[0] == {k}:\n x = x + {k}\n", "if n[0] == {k}:\n return x + {k}\n"])
def test_the_graph_is_linear_in_the_branches(form):
    def chain(length):
        return function_of("".join(form.format("elif" if k else "if", k=k) for k in range(length)) + "x")

    assert len(nodes_of(chain(30))) < 2.2 * len(nodes_of(chain(15)))
    compare(chain(6))


def test_tiles_take_their_size_from_the_option():
    def starts(x, n):
        out = np.zeros(150, np.int64)
        for part in tw.tiles(150):
            out[part] = part.start
        return out

    assert_same(tw.jit(starts)(X, X), starts(X, X))
    assert_same(tw.jit(starts, tile=16)(X, X), np.arange(150) // 16 * 16)


def test_a_loop_over_a_symbolic_size_compiles_once():
    def running_mean(x):
        total = np.zeros(4, np.float32)
        for row in x:
            total += row
        return total / len(x)

    compiled = tw.jit(running_mean, dynamic=True)
    for rows in (6, 5, 2):
        assert_same(compiled(X[:rows]), running_mean(X[:rows]))
    assert compiled.compilations == 1


class Base:
    def step(self, y):
        return y + 1


class Model(Base):
    def __init__(self):
        self.__scale = X[0]

    def __call__(self, x, n):
        for i in range(n[0]):
            assert i < 5
            x = super().step(x) * self.__scale
        return x


def test_methods_keep_super_private_names_and_their_lines():
    compiled = compare(Model())
    with pytest.raises(AssertionError, match=f"{__file__}:{Model.__call__.__code__.co_firstlineno + 2}"):
        compiled(X, np.array([6]))


@pytest.mark.parametrize("edited", [False, True])
def test_a_function_without_its_source_still_traces(tmp_path, edited):
    source, file = (
        "def f(x, n):\n    for i in range(n):\n        x = x + i\n    return x\n",
        tmp_path / "f.py",
    )
    if edited:
        file.write_text(source.replace("+", "-"))
    namespace = {}
    exec(compile(source, str(file), "exec"), namespace)
    assert_same(tw.jit(namespace["f"])(X, 6), X + 15)
    with pytest.raises(tw.CompileError, match="needs a value"):
        tw.jit(namespace["f"])(X, np.int64(6))


def test_identity_sees_through_stand_ins():
    def questions(x, y, model):
        return (
            x is y,
            x.dtype.type is np.float32,
            model.__class__ is Model,
            type(model) is not Base,
            x is x[:],
        )

    compiled = tw.jit(questions)
    for arguments in ((X, X, Model()), (X, X.copy(), Model()), (X, X, Base()), (X, X[:], Model())):
        assert compiled(*arguments) == questions(*arguments)


WRITTEN_OUTSIDE = """
    # read before the write, from a constant
    a = np.zeros(7, np.float32)
    for i in range(n[0]):
        a[i + 1] = a[i] + 1
    a

    # read through a view that was read before the loop
    a = np.zeros(4, np.float32)
    head = a[:1]
    before = head + 1
    for i in range(n[0]):
        a[...] = x[i] + head
    a, before

    # read by a condition, and written in an inner loop
    a = np.zeros(6, np.float32)
    for i in range(n[0]):
        step = 1 if a[0] > 0 else 2
        for j in range(6):
            a[j] = step + i
    a

    # read only after the write
    a, b = np.zeros(6, np.float32), np.zeros(6, np.float32)
    for i in range(n[0]):
        a[i] = i + 1
        b[i] = a.sum()
    a, b
"""


@pytest.mark.parametrize("snippet", cases(WRITTEN_OUTSIDE))
def test_a_trip_sees_what_earlier_ones_wrote(snippet):
    compare(function_of(snippet))


def test_a_nest_that_only_writes_is_traced_once(capsys):
    def fill(x):
        for i in range(6):
            for j in range(6):
                for k in range(6):
                    print("traced")
                    x[i, j, k] = i + j * k

    tw.jit(fill)(x := np.zeros((6, 6, 6)))
    assert capsys.readouterr().out == "traced\n"
    assert_same(x, np.fromfunction(lambda i, j, k: i + j * k, x.shape))


@pytest.mark.parametrize("before, inside", [("def a(", ""), ("", "def b():"), ("class C: pass", "@d")])
def test_a_string_that_looks_like_a_definition_does_not_hide_the_source(tmp_path, before, inside):
    (file := tmp_path / "quoting.py").write_text(
        f"def outer():\n    '''\n{before}\n    '''\n"
        "    def inner(x):\n        if x.sum() > 0:\n            return -x\n        return x\n"
        f"        '''\n{inside}\n        '''\n"
        "    return inner\n"
    )
    inner = runpy.run_path(str(file))["outer"]()
    np.testing.assert_array_equal(tw.jit(inner)(X), -X)

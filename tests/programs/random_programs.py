"""Writes random NumPy programs, and compares them with their compiled selves.

`python -m tests.programs.random_programs FIRST STOP` checks many more seeds than the tests do.
Inputs are small whole numbers, so most values are exact, and may be compared or rounded.
"""

import re
import warnings

import numpy as np

import tilewright as tw
from tests.machines import MACHINES
from tests.programs.seeds import check_from_command_line

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 40, 64, 67, 96, 130]
DTYPES = ["float32"] * 6 + [
    "float64",
    "float64",
    "float16",
    "int32",
    "int64",
    "int8",
    "uint8",
    "int16",
    "bool",
]
MOST_ELEMENTS = 120_000


class Writer:
    """Grows a program a line at a time, keeping the lines that NumPy accepts."""

    def __init__(self, seed, dtypes=DTYPES, most_elements=MOST_ELEMENTS):
        self.dtypes, self.most_elements = dtypes, most_elements
        self.rng = np.random.default_rng(seed)
        self.sizes = [int(size) for size in self.rng.choice(SIZES, 3)]
        self.dtype = self.pick(self.dtypes)
        self.inputs, self.lines, self.inexact = {}, [], set()
        self.values = {"np": np}
        self.names = [
            self.new_input([self.pick(self.sizes) for _ in range(self.pick([1, 2, 2, 2, 3, 3, 4]))])
        ]
        for _ in range(self.rng.integers(1, 10)):
            any(self.try_step() for _ in range(10))
        results = {self.names[-1], *(self.pick(self.names) for _ in range(self.pick([0, 0, 1, 2])))}
        body = [*self.lines, f"return {', '.join(sorted(results))},"]
        self.source = f"def program({', '.join(self.inputs)}):\n" + "".join(f"    {line}\n" for line in body)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def new_input(self, shape, values=None):
        shape = list(shape)
        while np.prod(shape) > self.most_elements:
            shape[np.argmax(shape)] //= 2
        dtype = self.dtype if self.rng.random() < 0.85 else self.pick(self.dtypes)
        if values is None:
            values = self.rng.integers(0 if dtype == "uint8" else -2, 3, shape).astype(dtype)
        name = f"a{len(self.inputs)}"
        self.inputs[name] = values, self.pick(["dense"] * 5 + ["transposed", "stepped", "reversed"])
        self.values[name] = laid_out(*self.inputs[name])
        return name

    def like(self, shape):
        """An operand that broadcasts to `shape`."""
        fitting = [n for n in self.names if self.values[n].shape == tuple(shape) and self.rng.random() < 0.5]
        if fitting:
            return self.pick(fitting)
        shape = [size if self.rng.random() < 0.8 else 1 for size in shape]
        return self.new_input(shape[self.pick([0, 0, 1]) :])

    def slices(self, shape):
        def one(size):
            start, stop = sorted(self.rng.integers(0, size + 1, 2))
            step = self.pick([2, 3, -1, -2, 5])
            return self.pick([":", ":", f"{start}:{stop}", f"::{step}", "1:", ":-1", f"{start - 1}"])

        return ", ".join(map(one, shape)) or "..."

    def indices(self, size, shape):
        return self.new_input(
            shape, self.rng.integers(-size, size, shape).astype(self.pick(["int32", "int64"]))
        )

    def expression(self, x):
        """Source for a new value, whether it needs exact operands, and whether it rounds."""
        shape, pick = self.values[x].shape, self.pick
        axis = int(self.rng.integers(len(shape)))
        axes = pick([axis, axis, -1, None, tuple({axis, int(self.rng.integers(len(shape)))})])
        keep = pick([True, False])
        n, rows = pick(self.sizes), f"np.arange({shape[-2 if len(shape) > 1 else 0]})[:, None]"
        mask = f"{rows} {pick(['>=', '<', '<='])} np.arange({shape[-1]}) + {pick([0, 0, 3, -5])}"
        exact = [
            lambda: f"{x} {pick('+-*')} {self.like(shape)}",
            lambda: f"{x} * {self.like(shape)} + {pick([1, 2])}",
            lambda: f"np.{pick(['maximum', 'minimum'])}({x}, {self.like(shape)})",
            lambda: f"{x} - {x}.{pick(['max', 'min', 'sum'])}({axis}, keepdims=True)",
            lambda: f"{x}.{pick(['sum', 'sum', 'max', 'min'])}({axes}, keepdims={keep})",
            lambda: f"{x}.cumsum({axis})",
            lambda: f"{x}[{self.slices(shape)}]",
            lambda: f"{x}.transpose({self.rng.permutation(len(shape)).tolist()})",
            lambda: (
                f"{x}.reshape({pick([(-1,), (-1, n), (n, -1), (2, -1, 4), (-1, shape[-1]), (shape[0], -1)])})"
            ),
            lambda: f"np.concatenate([{x}, {pick([x, f'-{x}', self.like(shape)])}], {axis})",
            lambda: f"np.pad({x}, {pick([1, (0, 3), (2, 1)])})",
            lambda: f"np.roll({x}, {pick([1, -3])}, {axis})",
            lambda: f"{x} @ {self.new_input([shape[-1], n])}",
            lambda: f"{x} @ {self.new_input([n, shape[-1]])}.T",
            lambda: f"{x} @ {self.new_input([*shape[:-2], shape[-1], n])}",
            lambda: f"{self.new_input([n, shape[-2]])} @ {x}",
            lambda: f"{x} @ {x}.swapaxes(-1, -2)",
            lambda: f"{x} @ {self.new_input([shape[-1]])}",
            lambda: f"np.tensordot({x}, {self.new_input([n, *shape[-2:]])}, ([-2, -1], [1, 2]))",
            lambda: f"np.{pick(['tril', 'triu'])}({x}, {pick([0, 1, -2])})",
            lambda: f"np.take({x}, {self.indices(shape[axis], pick([[n], [2, 3]]))}, {axis})",
            lambda: f"np.take_along_axis({x}, {self.indices(shape[-1], [*shape[:-1], 2])}, -1)",
            lambda: f"{x} + np.arange({shape[-1]}, dtype={x}.dtype) % 3",
        ]
        discrete = [
            lambda: f"np.where({x} > {self.like(shape)}, {x}, {self.like(shape)})",
            lambda: f"{x}.{pick(['argmax', 'argmin'])}({axis})",
            lambda: f"({x} > 0).{pick(['any', 'all', 'sum'])}({axes})",
            lambda: f"({x} % 5).astype(np.{pick(self.dtypes)})",
            lambda: f"{x} // {pick([2, 3])}",
        ]
        weights = f"np.exp((s := {pick([x, f'np.where({mask}, {x}, -np.inf)'])}) - s.max(-1, keepdims=True))"
        rounding = [
            lambda: f"np.{pick(['tanh', 'sin', 'cos'])}({x} * np.float32(0.1))",
            lambda: f"{x}.{pick(['mean', 'var'])}({axes}, keepdims={keep})",
            lambda: f"{x} / (np.abs({x}).sum({axis}, keepdims=True) + 1)",
            lambda: f"(e := {weights}) / e.sum(-1, keepdims=True)",
            lambda: f"((e := {weights}) / e.sum(-1, keepdims=True)) @ {self.new_input([shape[-1], n])}",
        ]
        maker = pick(exact + discrete + rounding)
        return maker(), maker in discrete, maker in rounding

    def update(self, x):
        shape = self.values[x].shape
        where = self.slices(shape)
        part = eval(f"{x}[{where}]", self.values)
        rows, store = self.pick(self.sizes), self.pick(["=", "+="])
        return self.pick(
            [
                lambda: f"{x}[{where}] {self.pick(['=', '+=', '*='])} {self.like(part.shape)}",
                lambda: f"{x} {self.pick(['+=', '-='])} {self.like(shape)}",
                lambda: f"{x}[{where}] = 1",
                lambda: f"{x}[1:] {self.pick(['=', '+='])} {x}[:-1]",
                lambda: f"{x}[...] = {x}[..., ::-1]",
                lambda: f"{x}[{self.indices(shape[0], [rows])}] {store} {self.like([rows, *shape[1:]])}",
                lambda: f"np.add.at({x}, {self.indices(shape[0], [rows])}, {x}.dtype.type(1))",
            ]
        )()

    def try_step(self):
        x = self.names[-1] if self.rng.random() < 0.7 else self.pick(self.names)
        name, inputs = f"v{len(self.lines)}", dict(self.inputs)
        try:
            if self.rng.random() < 0.2:
                line, needs_exact, rounds = self.update(x), False, False
            else:
                source, needs_exact, rounds = self.expression(x)
                line = f"{name} = {source}"
            inexact = any(other in line for other in self.inexact)
            trial = {key: value.copy() if key != "np" else np for key, value in self.values.items()}
            exec(line, trial)
            new = np.asarray(trial.get(name, trial[x]))
            limit = 100 if new.dtype == np.float16 else 1e5
            narrow = (rounds or inexact) and any(
                np.float16 in (trial[n].dtype, new.dtype) for n in trial if n != "np" and n in line
            )
            if new.size > self.most_elements or (np.abs(new.astype(float)) > limit).any() or narrow:
                raise ValueError
            if new.dtype == np.float64 and "float64" not in self.dtypes:
                raise ValueError
            if inexact and (needs_exact or not line.startswith(name)):
                raise ValueError
        except (ValueError, TypeError, IndexError, OverflowError):
            self.inputs = inputs
            return False
        exec(line, self.values)
        self.lines.append(line)
        if line.startswith(name):
            self.names.append(name)
            self.inexact |= {name} if rounds or inexact or np.isnan(new).any() else set()
        return True

    def arguments(self):
        return [laid_out(*recipe) for recipe in self.inputs.values()]


def laid_out(values, layout):
    if layout == "dense" or values.ndim == 0:
        return values.copy()
    if layout == "transposed":
        return values.T.copy().T
    return values.repeat(2, -1)[..., ::2] if layout == "stepped" else values[::-1].copy()[::-1]


def with_constants(writer, arguments):
    """The arguments, with most of those that the program leaves alone declared constant."""
    is_written = any(not re.match(r"v\d+ = ", line) for line in writer.lines)
    frozen = (tw.constant(a) if writer.rng.random() < 0.7 else a for a in arguments)
    return arguments if is_written else list(frozen)


def check(seed, machines=MACHINES, frozen=False, **limits):
    with warnings.catch_warnings(action="ignore"):
        writer = Writer(seed, **limits)
        namespace = {"np": np}
        exec(writer.source, namespace)
        ours, theirs = writer.arguments(), writer.arguments()
        expected = [*namespace["program"](*theirs), *theirs]
    machine, tile = machines[seed % len(machines)], writer.pick([None, None, None, 3, 8, 16])
    dynamic = seed % 3 == 0
    ours = with_constants(writer, ours) if frozen else ours
    try:
        actual = [*tw.jit(namespace["program"], target=machine, dynamic=dynamic, tile=tile)(*ours), *ours]
        for got, wanted in zip(actual, expected, strict=True):
            scale = np.nanmax(np.abs(np.asarray(wanted, float)), initial=1) if writer.inexact else 0
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(np.asarray(got, float), np.asarray(wanted, float), 0, 1e-3 * scale)
    except Exception as error:
        layouts = [
            f"{values.dtype}{list(values.shape)} {layout}" for values, layout in writer.inputs.values()
        ]
        error.add_note(f"seed {seed} on {machine.name}, {tile=}, {dynamic=}, with {layouts}\n{writer.source}")
        raise


if __name__ == "__main__":
    check_from_command_line(lambda seed: check(seed, frozen=seed % 2 == 1))

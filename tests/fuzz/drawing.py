"""The arguments of one call of a script's program."""

import ml_dtypes  # noqa: F401  It teaches NumPy the name "bfloat16".
import numpy as np

from tests.fuzz import fences

LAYOUTS = ["dense"] * 8 + ["transposed", "transposed", "stepped", "reversed", "pitched", "broadcast"]


class Draw:
    """A size or a number may be a tuple, of which `variant` picks one. `seed` varies the values.

    With `stray`, an index may be out of range. With `at_end` True or False, each array touches a guard
    page at its end or its start, and what lies between its elements is poisoned.
    """

    def __init__(self, variant=0, seed=0, stray=False, at_end=None):
        self.variant, self.seed, self.stray, self.at_end = variant, seed, stray, at_end
        self.fenced = []

    def number(self, options):
        return options[self.variant] if isinstance(options, tuple) else options

    def _generator(self, key, shape):
        return np.random.default_rng([key, self.seed]), [self.number(size) for size in shape]

    def array(self, key, shape, dtype, values="small", layout="dense"):
        """Whole numbers: "small", "special" with NaN and infinities among them, or "any" that fit."""
        (generator, shape), dtype = self._generator(key, shape), np.dtype(dtype)
        if values == "any" and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            contents = generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            ends = np.array([limits.min, limits.max, 0, 1, limits.max * (dtype.kind == "u") or -1], dtype)
            contents = np.where(generator.random(shape) < 0.3, generator.choice(ends, shape), contents)
        else:
            contents = generator.integers(0 if dtype.kind in "bu" else -2, 3, shape, np.int8).astype(dtype)
        if values == "special" and dtype.kind not in "biu" and contents.size:
            places = generator.integers(contents.size, size=3)
            contents.reshape(-1)[places] = generator.choice([np.nan, np.inf, -np.inf, -np.inf], 3)
        return self._laid_out(contents, layout)

    def between(self, key, shape, low, high, dtype="int64"):
        generator, shape = self._generator(key, shape)
        return self._laid_out(generator.integers(low, high, shape).astype(dtype), "dense")

    def indices(self, key, shape, size, dtype):
        reach = self.number(size) + self.stray
        return self.between(key, shape, -reach * (np.dtype(dtype).kind == "i"), reach, dtype)

    def keys(self, key, shape, dtype):
        """Small integers, or with `stray` any that fit."""
        return self.array(key, shape, dtype, "any" if self.stray else "small")

    def _empty(self, shape, dtype):
        if self.at_end is None:
            return np.empty(shape, dtype), None
        flat, room = fences.fenced(int(np.prod(shape)) * dtype.itemsize, self.at_end)
        return flat.view(dtype).reshape(shape), room

    def _laid_out(self, contents, layout):
        shape, layout = contents.shape, layout if contents.ndim and contents.size else "dense"
        whole, view = {
            "dense": lambda: (shape, lambda x: x),
            "transposed": lambda: (shape[::-1], lambda x: x.T),
            "stepped": lambda: ((*shape[:-1], 2 * shape[-1] - 1), lambda x: x[..., ::2]),
            "reversed": lambda: (shape, np.flip),
            "pitched": lambda: ((*shape[:-1], shape[-1] + 3), lambda x: x[..., 3:]),
            "broadcast": lambda: ((1, *shape[1:]), lambda x: x),
        }[layout]()
        memory, room = self._empty(whole, contents.dtype)
        array = view(memory)
        array[...] = contents[:1] if layout == "broadcast" else contents
        if room is not None:
            self.fenced.append((room, array))
        return np.broadcast_to(array, shape) if layout == "broadcast" else array

    def assert_nothing_else_was_written(self):
        for room, array in self.fenced:
            fences.assert_untouched(room, [array])

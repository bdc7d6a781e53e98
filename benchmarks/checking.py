"""Compares a contender's outputs with those of the undecorated NumPy program."""

import numpy as np

# Loose enough for reordered sums; tight enough to catch a skipped Adam update or bfloat16 maths.
FLOAT_TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
# A quotient one ulp from a tie may round to the neighbouring integer.
ROUNDING_TIE_SHARE = 1e-3
# Parts that fit a cache are checked several times as fast as a whole large output.
PART = 1 << 16


class WrongResult(Exception):
    pass


def check_outputs(outputs: list[np.ndarray], expected: list[np.ndarray]) -> None:
    if len(outputs) != len(expected):
        raise WrongResult(f"{len(outputs)} outputs, expected {len(expected)}")
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise WrongResult(f"output {index} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
        parts = (np.array_split(array.ravel(), want.size // PART + 1) for array in (got, want))
        for got_part, want_part in zip(*parts, strict=True):
            error = np.abs(np.subtract(got_part, want_part, dtype=np.result_type(want, np.float32)))
            if not is_tolerable(error, want_part):
                raise WrongResult(f"output {index} differs from NumPy's by {error.max():.3g}")


def is_tolerable(error: np.ndarray, want: np.ndarray) -> bool:
    if want.dtype.kind != "f":
        return error.max() <= 1 and error.mean() <= ROUNDING_TIE_SHARE
    magnitude = np.abs(want)
    return bool((error <= FLOAT_TOLERANCES[want.dtype.name] * (magnitude + magnitude.mean())).all())

"""The further programs in JAX: first the plain translation, then what its own primitives allow."""

import jax.numpy as jnp
from jax import lax

from benchmarks import further_programs
from benchmarks.contenders import portable
from benchmarks.further_programs import DECIMATION

plain = portable.translated(further_programs, jnp)


def decimate(samples, taps):
    return lax.conv(samples[:, None].astype(taps.dtype), taps[None, None] / 32768, [DECIMATION], "VALID")[
        :, 0
    ]


def decimate_by_phases(samples, taps):
    """With every fourth sample side by side, each tap meets a contiguous run."""
    count = (samples.shape[1] - len(taps)) // DECIMATION + 1
    phases = lax.optimization_barrier([samples[:, first::DECIMATION] / 32768 for first in range(DECIMATION)])
    starts = (divmod(k, DECIMATION) for k in range(len(taps)))
    return sum(tap * phases[phase][:, at : at + count] for tap, (at, phase) in zip(taps, starts, strict=True))


def shortest_paths(distance):
    return lax.fori_loop(0, len(distance), lambda k, d: jnp.minimum(d, d[:, k][:, None] + d[k]), distance)


def unrolled_skin_vertices(vertices, bones, joints, shares):
    blended = sum(bones[joints[:, k]] * shares[:, k, None, None] for k in range(joints.shape[1]))
    return portable.transformed(blended, vertices)


def responsibilities_by_products(points, means, variances, priors):
    scores = portable.scores_by_products(points, means, variances, priors, jnp.log)
    top = scores.max(1, keepdims=True)
    total = (shares := jnp.exp(scores - top)).sum(1, keepdims=True)
    return shares / total, (top + jnp.log(total)).mean()


FORMULATIONS = {
    "option_prices": [plain.option_prices],
    "decimate": [decimate, decimate_by_phases],
    "shortest_paths": [shortest_paths],
    "skin_vertices": [plain.skin_vertices, unrolled_skin_vertices],
    "responsibilities": [plain.responsibilities, responsibilities_by_products],
}

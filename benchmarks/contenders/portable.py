"""What PyTorch's and JAX's formulations have in common."""

import importlib.util
import math
from types import ModuleType

GRAY_SCOTT_STEPS = 8
LUMA = (0.299, 0.587, 0.114)


def translated(programs: ModuleType, library: ModuleType) -> ModuleType:
    """A second copy of a module, with `library` in NumPy's place."""
    copy = importlib.util.module_from_spec(programs.__spec__)
    programs.__spec__.loader.exec_module(copy)
    copy.np = library
    return copy


def heated_interior(u):
    around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:])


def react_inside(u, v):
    """One step of Gray-Scott, which uses up one ring of padding."""
    around_u, around_v = (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] for a in (u, v))
    u, v = u[1:-1, 1:-1], v[1:-1, 1:-1]
    reaction = u * v * v
    return 0.16 * around_u + 0.325 * u - reaction + 0.035, 0.08 * around_v + 0.58 * v + reaction


def pulls(coordinates, mass, rsqrt):
    """Gravity along each axis. With the coordinates apart, vectors run along the bodies."""
    x, y, z = offsets = [each - each[:, None] for each in coordinates]
    strength = mass * rsqrt(x * x + y * y + z * z + 0.01) ** 3
    return [(offset * strength).sum(1) for offset in offsets]


def squared_gradient(p):
    """Sobel's filters on a padded image, each as two passes."""
    smooth_down, smooth_across = p[:-2] + 2 * p[1:-1] + p[2:], p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    across, down = smooth_down[:, 2:] - smooth_down[:, :-2], smooth_across[2:] - smooth_across[:-2]
    return across * across + down * down


def int4_by_halves(x, packed, scales):
    """The low and the high nibbles meet their own halves of `x`, and each group is scaled once."""
    packed, (even, odd) = packed.reshape(*scales.shape, 32), x.reshape(-1, 2).T.reshape(2, -1, 32)
    groups = ((packed & 15) * even + (packed >> 4) * odd).sum(-1) - 8 * (even + odd).sum(-1)
    return (groups * scales).sum(-1)


def transformed(matrices, points):
    """Each point by its own affine matrix."""
    return sum(matrices[:, :, axis] * points[:, axis, None] for axis in range(3)) + matrices[:, :, 3]


def scores_by_products(points, means, variances, priors, log):
    """A mixture's log-densities with the squares multiplied out, as scikit-learn computes them."""
    own = log(priors) - 0.5 * (means * means / variances + log(2 * math.pi * variances)).sum(-1)
    return own + points @ (means / variances).T - (points * points) @ (0.5 / variances).T

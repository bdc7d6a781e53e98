"""Compares a compiled function with the plain one while the world around them changes."""

import types

import numpy as np

import tilewright as tw

X = np.arange(4, dtype=np.float32)


def module(source):
    made = types.ModuleType("user_module")
    exec("import numpy as np\n" + source, vars(made))
    return made


def follows(function, *changes, args=(X,)):
    """Checks the compiled function against the plain one, before and after each change."""
    fast = tw.jit(function)
    for change in (lambda: None, *changes):
        change()
        for _ in range(2):
            np.testing.assert_allclose(fast(*args), function(*args), rtol=1e-6, strict=True)
    return fast.compilations


def setting(target, name, value):
    return lambda: setattr(target, name, value)

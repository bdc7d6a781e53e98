import logging

import numpy as np
import pytest

import tilewright as tw


def test_each_compilation_is_logged_with_its_cause(caplog):
    settings = {"mode": "sum"}

    @tw.jit
    def total(x):
        return getattr(x, settings["mode"])()

    with caplog.at_level(logging.INFO, "tilewright"):
        for x in (np.ones(3), np.ones(3), np.ones(4), np.ones(5), np.ones(5, np.int8)):
            total(x)
        settings["mode"] = "max"
        total(x)
    first, shape, dtype, closure = caplog.messages
    assert first.startswith("compiled total in ")
    assert first.endswith("as program 1: the first call")
    assert "as program 2 with x_shape_1_of_1 symbolic" in shape
    assert "shape (3,) and strides (8,), but it is float64 of shape (4,)" in shape
    assert "int8 of shape (5,)" in dtype
    assert closure.endswith("settings['mode'] must be 'sum', but it is 'max'")


def test_no_cause_is_looked_for_unless_it_is_logged(monkeypatch):
    monkeypatch.setattr(tw.Program, "misfit", lambda *args: pytest.fail("a cause was looked for"))
    negated = tw.jit(lambda x: -x)
    assert [negated(np.ones(size)).sum() for size in (1, 2)] == [-1, -2]

"""`tw.scope`, and names that try to be more than text."""

import ast
import json
import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import tilewright as tw
from tests.npu.assembler import assemble
from tests.programs.comparing import assert_equals_numpy
from tilewright.ir import printer, serial

LEVELS = ("tensor", "tile", "block", "execute")
TARGETS = ("cpu", "cuda", "ascend-910b")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def layers(x, w):
    for name in ("first", "second"):
        with tw.scope(name):
            with tw.scope("squash"):
                x = np.tanh(x)
            x = np.cumsum(x * w, axis=1).T
    return x


def test_names_nest_and_reach_every_level():
    program = assert_equals_numpy(layers, lambda: (normal(16, 16), normal(16)), 1e-3)
    for level in LEVELS:
        text = program.ir(level)
        assert all(f"'{name}{inner}'" in text for name in ("first", "second") for inner in ("", "/squash"))
        kept = serial.from_json(serial.to_json(program.compiled.levels[level]))
        assert printer.text(kept) == text


def test_calls_that_share_a_block_keep_their_own_names():
    def twice(x, y):
        with tw.scope("left", tile=4):
            a = np.exp(x)
        y = np.sort(y)
        with tw.scope("right", tile=4):
            return a, y, np.exp(y)

    x = normal(16, 16)
    first, *_, last = tw.jit(twice).compile(x, x + 1).profile(x, x + 1).blocks
    assert (first.scope, last.scope, first.block) == ("left", "right", last.block)


def test_a_name_survives_rewrites_that_merge_its_operation_with_another():
    def merged(x, w):
        with tw.scope("scale"):
            y = x * 3
        with tw.scope("normalise"):
            z = x / x.sum(-1, keepdims=True)
        return y + 1, z @ w

    lines = tw.jit(merged).compile(normal(8, 64), normal(64, 8)).ir("tile").splitlines()
    assert [line.split(" in ")[-1] for line in lines if "multiply_add" in line] == ["'scale'"]
    assert [line.split(" in ")[-1] for line in lines if line.strip().startswith("result1")] == ["'normalise'"]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def test_a_name_alone_changes_no_code():
    def named(x):
        with tw.scope("shift"):
            z = x - x.max(-1, keepdims=True)
        with tw.scope("exp"):
            e = np.exp(z)
        return e / e.sum(-1, keepdims=True)

    plain, scoped = (tw.jit(function).compile(normal(64, 100)) for function in (softmax, named))
    assert scoped.source() == plain.source()


def steered(x):
    with tw.scope("outer", tile=(8, 64)), tw.scope("inner"):
        y = np.exp(x)
    with tw.scope("other", tile=(4, 128)):
        z = y * y + x
    return z - 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_scope_has_its_own_tiles_and_the_rest_has_those_of_jit(target):
    program = tw.jit(steered, target=target, tile=(16, 256)).compile(normal(64, 512))
    assert re.findall(r"for each tile t < (\d+), t1 < (\d+)", program.ir("tile")) == [
        ("8", "8"),
        ("16", "4"),
        ("4", "2"),
    ]
    if target != "cuda":
        np.testing.assert_allclose(program(normal(64, 512)), steered(normal(64, 512)), 1e-4, 1e-4)


def test_a_scope_sizes_open_tiles_and_its_bodies_carry_values():
    def sums(x):
        total = np.zeros((), np.float32)
        with tw.scope("rows", tile=5):
            for rows in tw.tiles(len(x)):
                with tw.scope("add"):
                    if x[rows].sum() > 0:
                        total = total + x[rows].max()
        return total

    program = assert_equals_numpy(sums, lambda: (normal(23, 4),))
    assert "x, lambda i, j: [5*" in program.ir("tensor") and "'rows/add'" in program.ir("block")


def test_equal_parts_can_have_different_buffer_levels():
    def twice(x, y):
        with tw.scope("tight", tile=4, buffers=0):
            a = softmax(x)
        with tw.scope("roomy", tile=4):
            return a, softmax(y)

    def instructions(function, *args, **options):
        routines = tw.jit(function, target="ascend-910b", **options).compile(*args).compiled.routines
        return [re.findall(r"address=(\d+)", repr(routine)) for routine in routines.values()]

    x = normal(512, 256)
    tight, roomy = (instructions(softmax, x, tile=4, buffers=level) for level in (0, 2))
    assert instructions(twice, x, x + 1, buffers=2) == tight + roomy and tight != roomy


def test_a_scope_decorates_takes_symbolic_sizes_and_stays_out_of_what_is_compiled_inside_it():
    @tw.scope("helper")
    def helper(x):
        with tw.scope("rows", tile=(4, x.shape[1])):
            return x * 2

    fast = tw.jit(lambda x: helper(x) + 1, dynamic=True)
    with tw.scope("caller", tile=1):
        text = fast.compile(normal(20, 8)).ir("tile")
    assert "in 'helper/rows'" in text and "caller" not in text
    np.testing.assert_allclose(fast(normal(9, 5)), normal(9, 5) * 2 + 1, 1e-6)


def test_bad_scopes_are_refused_and_a_failed_one_ends():
    with pytest.raises(TypeError, match="takes a name"), tw.scope(3):
        pass
    with pytest.raises(ValueError, match="tile must be"), tw.scope("a", tile=(0,)):
        pass
    with pytest.raises(ValueError, match="buffers must be"), tw.scope("a", buffers=3):
        pass
    with pytest.raises(KeyError), tw.scope("gone"):
        raise KeyError
    assert "gone" not in tw.jit(softmax).compile(normal(2, 3)).ir("tensor")


ODD = "<b>\"a'\\\nplanted()\r\x1b[31m\u2028*/ %x {é}"


@pytest.mark.parametrize("target", TARGETS)
def test_odd_names_stay_text(target, tmp_path):
    def function(**arrays):
        with tw.scope(ODD):
            return arrays[ODD][ODD][arrays["places"]] + 1

    function.__name__ = function.__qualname__ = ODD
    function.__code__ = function.__code__.replace(co_filename=ODD)
    arrays = {ODD: {ODD: normal(40)}, "places": np.arange(7, dtype=np.int32)}
    program = tw.jit(function, target=target).compile(**arrays)
    texts = [*map(program.ir, LEVELS), source := program.source()]
    if target == "cuda":
        assert "planted" not in {getattr(node, "id", "") for node in ast.walk(ast.parse(source))}
    else:
        np.testing.assert_array_equal(program(**arrays), function(**arrays))
        (profile := program.profile(**arrays)).save(tmp_path / "trace.json")
        assert f"launch0 {ODD}" in {
            e["name"] for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        }
        texts += str(profile), repr(profile)
    if target == "cpu":
        llvm.parse_assembly(source).verify()
    elif target != "cuda":
        assert "block_" in assemble(source, program.compiled.machine)
    for text in texts:
        assert all(line.isprintable() and not line.startswith("planted") for line in text.split("\n"))

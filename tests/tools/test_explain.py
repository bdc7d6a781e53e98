"""The page of `tw.explain`, as a browser shows it."""

import itertools
import os
import re
import shutil

import numpy as np
import onnx.helper
import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import tilewright as tw
import tilewright.onnx
from benchmarks import programs
from benchmarks.programs import CASES, gated_mlp, normal, paged_attention, softmax
from tests.machines import HOST, cramped
from tilewright.cli import app
from tilewright.explanation import back_ends, fusions, layout
from tilewright.explanation.account import Account

VIEWS = ["tensor", "tile", "block", "execute", "fusion", "memory", "timeline", "roofline", "code"]
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = "</script><img src=x onerror=\"document.title='hit'\">&amp;'{{1}}"


def arrays(*shapes):
    return normal(np.random.default_rng(0), *shapes)


@pytest.fixture(autouse=True)
def brief_measurements(monkeypatch):
    monkeypatch.setattr("tilewright.program.PROFILE_SECONDS", 0)
    monkeypatch.setattr(back_ends, "MOST_PROBED_BYTES", 1 << 20)


@pytest.fixture(scope="module")
def browser():
    wanted = os.environ.get("TILEWRIGHT_TEST_BROWSER")
    found = next(filter(None, map(shutil.which, [wanted] if wanted else ["chromium", "google-chrome"])), None)
    if not found:
        (pytest.fail if wanted else pytest.skip)("needs Chromium on PATH, or in TILEWRIGHT_TEST_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=OFFLINE)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens the page of a call. It must raise no error, and fetch nothing."""
    page, faults = browser.new_page(viewport={"width": 1100, "height": 600}, offline=True), []
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def explain(function, *args):
        page.goto(tw.explain(function, *args, path=tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-shown]")
        return page

    yield explain
    page.close()
    assert faults == []


def view(page, name):
    page.evaluate("name => { location.hash = name }", name)
    page.wait_for_selector(f"body[data-shown={name}]")
    return page.locator(f"[data-view={name}]")


def two_steps(x, w):
    with tw.scope("rows", tile=8):
        y = softmax(x)
    with tw.scope("product"):
        z = y.T @ w
    return np.tanh(z)


def test_a_line_leads_to_its_block_in_every_view(opened):
    page = opened(two_steps, *arrays((64, 96), (64, 80)))
    page.locator("#source .rows > div", has_text="e = np.exp(").click()
    assert "rows" in page.inner_text(".launch.selected")
    assert re.search(r"\b8 of 64 along axis 0 of x\s+8 in parallel", page.inner_text("#details"))
    labels = view(page, "tensor").locator(".box.hit text:first-of-type").all_text_contents()
    assert [label[:3] for label in labels] == ["max", "sub", "exp"]
    for level in ("tile", "block", "execute"):
        assert view(page, level).locator(".box.selected").count() > 0
        assert view(page, level).locator(".listing .selected").count() > 0
        assert "max(" in "".join(view(page, level).locator(".listing .hit").all_text_contents())
    assert "define i64 @block_" in view(page, "code").locator("details[open]").inner_text()

    view(page, "tensor").locator(".box", has_text="matmul").click()
    assert page.inner_text("#source .hit code").strip() == "z = y.T @ w"
    assert "product" in page.inner_text(".launch.selected")
    assert "A scope sets other tiles" in view(page, "fusion").locator(".card.selected").inner_text()
    assert "float32 64\N{MULTIPLICATION SIGN}96" in view(page, "memory").inner_text()
    assert view(page, "roofline").locator("circle").count() == page.locator(".launch").count()


@pytest.mark.parametrize(
    ("target", "how", "code", "memory"),
    [("ascend-910b", "simulated", "pto.tmatmul", "L0A"), ("cuda", "estimated", "tl.dot", "Triton places")],
)
def test_other_targets_say_where_their_times_come_from(target, how, code, memory, opened):
    x = CASES[gated_mlp][0](np.random.default_rng(0), 32, 64, 128)
    program = tw.jit(gated_mlp, target=target).compile(*x)
    page = opened(program, *x * (target != "cuda"))
    assert how in page.inner_text("header")
    assert code in "".join(view(page, "code").locator("details[open]").all_inner_texts())
    assert memory in view(page, "memory").inner_text()
    assert view(page, "roofline").locator("circle.selected").count() == 1

    canvas, picture = view(page, "timeline").locator(".tracks"), "canvas => canvas.toDataURL()"
    tracks = page.evaluate("JSON.parse(document.getElementById('spans').textContent).tracks")
    assert target == "cuda" or {"M", "MTE2", "V"} <= {unit for _, unit, _ in tracks}
    whole = canvas.evaluate(picture)
    canvas.drag_to(canvas, source_position={"x": 250, "y": 8}, target_position={"x": 400, "y": 8})
    assert canvas.evaluate(picture) != whole


def test_names_stay_text(opened, tmp_path):
    folder = tmp_path / "<b>'\""
    folder.mkdir()
    text = f"def f(d):\n    with tw.scope(NAME):\n        return d[NAME] * 2  # {HOSTILE}\n"
    (file := folder / "<img src=x>.py").write_text(text)
    exec(compile(text, file, "exec"), names := {"tw": tw, "NAME": HOSTILE, "__name__": "user"})
    names["f"].__name__ = HOSTILE
    page = opened(names["f"], {HOSTILE: np.ones(9)})
    for name in VIEWS:
        view(page, name)
    assert page.title().startswith(HOSTILE)
    assert page.locator("img").count() == 0
    for pane in ("h1", "#source", ".launch", "#details"):
        assert HOSTILE in page.text_content(pane)


def test_an_onnx_model_shows_its_nodes(opened):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 8]) for name in "xy")
    nodes = [
        onnx.helper.make_node("Exp", ["x"], ["e"], HOSTILE),
        onnx.helper.make_node("Softmax", ["e"], ["y"], "/a/b"),
    ]
    model = tilewright.onnx.prepare(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [x], [y])))
    page = opened(model, arrays((4, 8)))
    page.locator("#source .rows > div", has_text="/a/b").click()
    assert "sum" in view(page, "tensor").locator(".box.hit text").all_text_contents()
    assert "onerror" in page.inner_text("#source")
    assert "equals its traced graph" in tw.verify(model, arrays((4, 8))).title
    assert page.locator("img").count() == 0


def deep(x, layers):
    for number, (up, down) in enumerate(layers):
        with tw.scope(f"layer {number}", tile=8 << number % 2):
            x = x + softmax(x @ up) @ down
    return x


def test_thirty_layers_stay_small_and_can_be_searched(opened, tmp_path):
    page = opened(deep, *arrays((16, 32)), [arrays((32, 64), (64, 32)) for _ in range(30)])
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(text) < 600_000 and '<script type="application/gzip">H4' in text
    page.fill("#search", "layer 27")
    page.locator(".launch:visible").first.click()
    assert "layer 27" in page.inner_text("#details")
    for level in ("tensor", "execute"):
        expect(view(page, level).locator(".box.selected").first).to_be_in_viewport()


def test_the_decisions_are_the_compilers_own():
    def shared(x):
        e = np.exp(x)
        return e.sum(0), e / e.sum(1, keepdims=True), np.sort(e.sum(1) @ e)

    program = tw.jit(shared, target=cramped(HOST)).compile(*arrays((200, 300)))
    account = Account(program)
    assert [each.launch.call.block.name for each in account.launches] == re.findall(
        r"^ +(block_\w+)\(", program.ir("execute"), re.MULTILINE
    )
    stories = fusions.stories(account).values()
    assert ("exp", "it is read too often to recompute") in [v[:2] for story in stories for v in story.stored]


@pytest.mark.parametrize("target", ["cpu", "cuda", "ascend-910b"])
def test_each_merge_and_each_refusal_has_the_cost_models_reason(target):
    def rows_then_columns(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return np.sort(e / e.sum(1, keepdims=True), 0)

    program = tw.jit(rows_then_columns, target=cramped(HOST) if target == "cpu" else target)
    stories = fusions.stories(Account(program.compile(*arrays((512, 256)))))
    first, *_, last = stories
    assert any(v.subject.startswith("max + ") and "as one" in v.estimate for v in stories[first].merged)
    assert not stories[first].apart and stories[last].apart
    refusals = [verdict for story in stories.values() for verdict in story.apart.values()]
    assert any(verdict.other is first and "share no axis" in verdict.reason for verdict in refusals)


def test_no_two_boxes_overlap_and_edges_only_lead_down():
    random = np.random.default_rng(0)
    for _ in range(40):
        edges = [(int(random.integers(max(0, box - 12), box)), box) for box in range(1, 60) for _ in range(2)]
        drawing = layout.drawn([layout.Box("", "")] * 60, [(a, b) for a, b in edges if (a < 20) == (b < 20)])
        for path in drawing.edges:
            depths = list(map(int, re.findall(r"V(\d+)", path)))
            assert depths == sorted(depths) and depths[0] > layout.MARGIN and depths[-1] < drawing.height
        for (_, x, y), (_, across, down) in itertools.combinations(drawing.boxes, 2):
            assert abs(x - across) >= layout.WIDTH or abs(y - down) >= layout.HEIGHT


def test_symbolic_sizes_have_tiles_and_counted_work(tmp_path):
    def kept_rows(x, w):
        y = np.tanh(x)
        return softmax(y[np.argsort(x @ w)[:, 0]][x[:, 0] > 0] @ w)

    page = tw.explain(tw.jit(kept_rows, dynamic=True), *arrays((20, 12), (12, 9)), path=tmp_path / "a.html")
    text = page.read_text(encoding="utf-8")
    assert "in parallel</small>" in text and "isn't counted" not in text


def test_work_that_depends_on_values_is_counted():
    given = CASES[paged_attention][0](np.random.default_rng(0), 2, 200)
    account = Account(tw.jit(paged_attention).compile(*given))
    account.run(tuple(given), {})
    q, k_pages, *_, lengths = given
    flops, nbytes = map(sum, zip(*account.counted.values(), strict=True))
    assert 1 <= flops / (4 * lengths.sum() * q[0].size) < 1.2
    assert 1 <= nbytes / (2 * lengths.sum() * k_pages[0, :, 0].nbytes) < 1.2


def test_arguments_stay_and_a_loaded_program_shows_no_local_file(tmp_path):
    given, kept = (CASES[programs.adam_step][0](np.random.default_rng(0), 100) for _ in range(2))
    program = tw.jit(programs.adam_step).compile(*given)
    program.save(tmp_path / "adam.tw")
    own, loaded = (
        tw.explain(each, *given, path=tmp_path / "report.html").read_text(encoding="utf-8")
        for each in (program, tw.load(tmp_path / "adam.tw"))
    )
    assert all(map(np.array_equal, given, kept))
    assert "* grad * grad" in own
    assert "* grad * grad" not in loaded
    assert "define i64 @block_" in loaded or "application/gzip" in loaded


def test_the_commands(tmp_path):
    subject, page = [f"{programs.__file__}:softmax", "--size", "x=4x64"], tmp_path / "page.html"
    assert CliRunner().invoke(app, ["explain", *subject, "-o", str(page)]).exit_code == 0
    assert "<title>softmax on" in page.read_text(encoding="utf-8")
    assert "softmax equals NumPy" in CliRunner().invoke(app, ["verify", *subject]).stdout
    missing = CliRunner().invoke(app, ["explain", *subject, "-o", str(tmp_path / "no" / "page.html")])
    assert (missing.exit_code, "there is no folder" in missing.stderr) == (1, True)

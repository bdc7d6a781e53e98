from typer.testing import CliRunner

from tilewright import demo
from tilewright.cli import app


def test_the_demo_checks_each_kernel(monkeypatch):
    monkeypatch.setattr(demo, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(demo, "TIMED_SECONDS", 0)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    assert result.output.count(" right ") == len(demo.KERNELS)


def test_the_demo_fails_on_a_wrong_result(monkeypatch):
    monkeypatch.setattr(demo, "KERNELS", {abs: [(30,)]})
    monkeypatch.setattr(demo, "jit", lambda kernel, jit=demo.jit: jit(lambda x: -x))
    monkeypatch.setattr(demo, "TIMED_SECONDS", 0)
    result = CliRunner().invoke(app, ["demo"])
    assert (result.exit_code, "WRONG" in result.output) == (1, True)

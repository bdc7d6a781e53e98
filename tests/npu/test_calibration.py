"""Simulated times against the vendor's measurements. They are the same on every run and every computer."""

import pytest

from benchmarks import npu, npu_batch_to_space
from benchmarks.cases import select_cases
from benchmarks.report import print_report
from benchmarks.results import Results


def automatic_is_published(size):
    """The same code takes the same time, and a large product takes seconds to profile."""
    automatic, published = (npu.compiled_product(size, tile)[0] for tile in (None, npu.PUBLISHED_TILE))
    return (automatic.source(), automatic.ir("execute")) == (published.source(), published.ir("execute"))


@pytest.mark.parametrize("size", npu.HARDWARE_SECONDS)
def test_products_take_what_they_do_on_hardware_and_automatic_tiles_no_longer(size):
    published = npu.profile_product(size, npu.PUBLISHED_TILE)
    assert published.seconds == pytest.approx(npu.HARDWARE_SECONDS[size], rel=0.15)
    assert automatic_is_published(size) or npu.profile_product(size, None).seconds <= published.seconds


def test_the_benchmark_calls_its_figures_simulated(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(npu, "HARDWARE_SECONDS", {256: 1e-5})
    monkeypatch.setattr(npu_batch_to_space, "SHAPE", (8, 9, 20, 128))
    results = Results(npu=npu.simulate(select_cases(["softmax"], ["small"]), lambda status: None))
    results.save(tmp_path / "saved.json")
    print_report(Results.load(tmp_path / "saved.json"), markdown=True)
    report = capsys.readouterr().out
    assert report.count(", simulated\n") == 3 and "softmax 4x896" in report

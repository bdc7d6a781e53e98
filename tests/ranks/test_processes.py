"""Real ranks over gloo. Starting them is most of the cost, so each start makes many checks: see `worker`."""

import os
import signal

import pytest

from tests.ranks.launching import on_their_own, with_torchrun
from tilewright.cpu.runtime import threads


def test_two_ranks_under_torchrun(tmp_path):
    status, printed = with_torchrun("tests.ranks.worker", 2, tmp_path)
    assert status == 0, printed
    assert printed.count("NumPy's in one process") == 4 and printed.count("has made every check") == 2


def test_three_ranks_of_which_one_dies_in_the_end(tmp_path):
    printed = on_their_own("tests.ranks.worker", 3, tmp_path)
    assert printed.endswith(f"{[0, 0, -signal.SIGKILL]}\n"), printed
    assert printed.count("NumPy's in one process") == 6 and printed.count("has made every check") == 2


@pytest.mark.parametrize(
    ("ranks", "own", "expected"), [("1", 16, 16), ("3", 16, 5), ("32", 16, 1), ("2", 8, 8), ("2", 2, 2)]
)
def test_the_ranks_of_a_host_share_its_cores(ranks, own, expected, monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_NUM_THREADS", raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16 if process else own), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: 64)
    assert threads.thread_count() == expected

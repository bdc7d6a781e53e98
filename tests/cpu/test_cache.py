"""The disk cache of compiled objects."""

import dataclasses
import errno
import multiprocessing
import os
from pathlib import Path

import pytest

from tilewright.cpu import cache
from tilewright.cpu.llvm.builder import Module
from tilewright.cpu.machines import AVX2, NEON
from tilewright.ir.dtypes import I64


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fetch(number=0, machine=AVX2):
    """The object, and whether it had to be built."""
    built = []

    def write():
        built.append(module := Module())
        with module.function("answer", I64) as code:
            code.ret(number)
        return module

    return cache.cached_object(f"answer {number}", machine, write), bool(built)


def test_an_object_is_built_once():
    code, built = fetch()
    assert built and fetch() == (code, False)
    assert fetch(machine=dataclasses.replace(AVX2, name="renamed", cores=9)) == (code, False)


def test_another_key_machine_or_compiler_builds_again(monkeypatch):
    fetch()
    assert fetch(1)[1] and fetch(machine=NEON)[1]
    monkeypatch.setattr(cache, "compiler_version", lambda: "newer")
    assert fetch()[1]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:99] + b"damage" + b[105:]])
def test_a_damaged_entry_is_rebuilt(damage, folder):
    code, _ = fetch()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert fetch() == (code, True) and fetch() == (code, False)


def test_a_folder_that_cannot_be_made_means_no_caching(folder):
    folder.write_text("a file")
    assert fetch()[1] and fetch()[1]


def test_a_full_disk_means_no_caching_and_no_litter(folder, monkeypatch):
    def run_out(path, contents):
        path.touch()
        raise OSError(errno.ENOSPC, "no space left")

    monkeypatch.setattr(Path, "write_bytes", run_out)
    assert fetch()[1] and not list(folder.iterdir())


def test_only_its_own_least_recently_used_entries_are_evicted(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 8 * len(fetch()[0]))
    strangers = [folder / "notes.txt", folder / "mine.tile"]
    for stranger in strangers:
        stranger.touch()
    for number in range(1, 20):
        for path in folder.iterdir():
            os.utime(path, (path.stat().st_mtime - 60,) * 2)
        assert not fetch(0)[1]
        fetch(number)
    assert sum(path.stat().st_size for path in folder.iterdir()) <= cache.MOST_BYTES
    assert all(map(Path.exists, strangers)) and not fetch(19)[1] and fetch(1)[1]


def test_the_folder_is_seldom_scanned(monkeypatch):
    sweeps = []
    monkeypatch.setattr(cache, "_sweep", sweeps.append)
    for number in range(10):
        fetch(number)
    assert len(sweeps) <= 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_many_processes_fill_one_folder(folder):
    numbers = [number for number in range(5) for _ in range(8)]
    with multiprocessing.get_context("fork").Pool(8) as processes:
        fetched = processes.map(fetch, numbers, chunksize=1)
    assert [(code, False) for code, _ in fetched] == [fetch(number) for number in numbers]
    assert len(list(folder.iterdir())) == 5

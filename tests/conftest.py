"""Keeps a test run, and the processes that it starts, out of the user's own cache."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def shared_cache_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # Each of pytest-xdist's workers has its own base, inside the run's.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_CACHE_DIR", str(folder))
        yield folder

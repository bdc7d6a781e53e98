"""A test run, and the processes that it starts, verify every level and stay out of the user's cache."""

import os

import ml_dtypes  # noqa: F401  It teaches NumPy the name "bfloat16".
import pytest

os.environ.setdefault("TILEWRIGHT_VERIFY", "1")


@pytest.fixture(scope="session", autouse=True)
def shared_cache_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # Each of pytest-xdist's workers has its own base, inside the run's.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_CACHE_DIR", str(folder))
        yield folder

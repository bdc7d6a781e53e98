"""The quick mode, for each target's tests."""

import pytest

from tests.fuzz import checking
from tests.fuzz.scripts import script_for


def check_seed(target, seed, steers=False):
    script = script_for(target, seed, steers)
    print(script)  # pytest shows it if the test fails.
    try:
        checking.check(script)
    except (checking.RefusedError, checking.UnsoundError) as error:
        pytest.skip(repr(error))

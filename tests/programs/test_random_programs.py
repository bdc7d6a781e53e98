import pytest

from tests.programs import random_programs


@pytest.mark.parametrize("seed", range(400))
def test_a_random_program_equals_numpy(seed):
    random_programs.check(seed)

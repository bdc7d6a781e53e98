import pytest

from tests.programs import random_networks, random_programs


@pytest.mark.parametrize("seed", range(400))
def test_a_random_program_equals_numpy(seed):
    random_programs.check(seed)


@pytest.mark.parametrize("seed", range(401, 600, 2))
def test_a_random_program_with_constant_arrays_equals_numpy(seed):
    random_programs.check(seed, frozen=True)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_network_equals_numpy(seed):
    random_networks.check(seed)

import pytest

from tests.fuzz.fences import memory_laid_out
from tests.machines import HOST, cramped
from tests.programs import edge_cases

each_kind = pytest.mark.parametrize("name", edge_cases.KINDS)


@each_kind
def test_on_the_cpu(name):
    first, second, *_ = edge_cases.variants(name)
    edge_cases.check(name, first)
    with memory_laid_out("apart at the end"):
        edge_cases.check(name, second, target=cramped(HOST))


@each_kind
@pytest.mark.parametrize("target", ["ascend-910b", "ascend-950"])
def test_on_the_npus(name, target):
    edge_cases.check(name, edge_cases.variants(name)[0], target=target)

import pytest

from tests.onnx_backend import random_nodes


@pytest.mark.parametrize("seed", range(36))
def test_a_random_node_matches_onnx_runtime(seed):
    random_nodes.check(seed)

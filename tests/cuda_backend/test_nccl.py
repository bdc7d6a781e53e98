"""Collectives over NCCL. One GPU allows only one rank."""

import numpy as np
import pytest
import torch
import torch.distributed as dist

import tilewright as tw
from tests.cuda_backend.test_on_a_gpu import on_device
from tests.programs.comparing import assert_close, outputs
from tests.ranks.launching import LOOPBACK
from tests.ranks.programs import PROGRAMS, cutting_small_blocks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module", autouse=True)
def one_rank():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LOOPBACK.items():
            patch.setenv(name, value)
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        yield
        dist.destroy_process_group()


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_programs_equal_numpy(program):
    arrays = PROGRAMS[program](1, 1)
    tensors = on_device(arrays)
    with cutting_small_blocks():
        result = tw.jit(program)(*tensors)
        (expected,) = tw.Cluster().run(program, [arrays])
    results = result if isinstance(result, tuple) else (result,)
    actual = [np.asarray(x.cpu() if torch.is_tensor(x) else x) for x in (*results, *tensors)]
    assert_close(actual, outputs(expected, arrays))


def test_a_collective_follows_the_caller_s_stream():
    fast, x = tw.jit(lambda x: tw.all_gather(x * 2) + 1), torch.zeros(1 << 20, device="cuda")
    fast(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        assert (fast(x) == 7).all()


def test_a_cuda_graph_is_refused():
    fast, x = tw.jit(lambda x: tw.all_reduce(x)), torch.ones(4, device="cuda")
    fast(x)
    with pytest.raises(RuntimeError, match="has collectives"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        fast(x + 1)

import numpy as np
import pytest
import torch

import tilewright as tw


def test_a_saved_program_runs_on_arrays_of_the_host(tmp_path):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    tw.jit(lambda x: (x * x).sum(1), "cuda", dynamic=True).compile(x).save(tmp_path / "f.tw")
    np.testing.assert_array_equal(tw.load(tmp_path / "f.tw")(x[:2]), (x * x).sum(1)[:2])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_captured_tensors_return_to_the_gpu(tmp_path):
    x, weight, total = (torch.arange(6.0, device="cuda").reshape(2, 3) + n for n in range(3))
    weight = weight.T.contiguous().T

    def accumulate(x):
        total[...] += x * weight
        return total * 1

    tw.jit(accumulate).compile(x).save(tmp_path / "f.tw")
    program = tw.load(tmp_path / "f.tw")
    assert program(x).equal(total + x * weight)
    program.save(tmp_path / "f.tw")
    assert tw.load(tmp_path / "f.tw")(x).equal(total + 2 * x * weight)
    assert tw.load(tmp_path / "f.tw", target="cpu")(x.cpu()).equal((total + 2 * x * weight).cpu())

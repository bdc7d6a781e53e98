"""Random programs pass the type checks of Triton's compiler, which its interpreter doesn't make."""

import functools

import numpy as np
import pytest
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

from tests.cuda_backend.test_programs import on_gpu
from tests.fuzz.seeded import check_seed
from tilewright.cuda.backend import CudaCompiled
from tilewright.cuda.runtime.loading import Loaded

TARGET = GPUTarget("cuda", 90, 32)


class Checked(BaseException):
    """Ends a call that there may be no GPU for."""


def check_types(compiled, plan):
    loaded, backend = Loaded(compiled.module), make_backend(TARGET)
    options = backend.parse_options({"enable_fp_fusion": False})
    for entry in compiled.module.entries:
        ir.load_dialects(context := ir.context())
        backend.load_dialects(context)
        parts = options, backend.get_codegen_implementation(options), backend.get_module_map(), context
        assert ASTSource(loaded.names[entry.name], entry.signature).make_ir(TARGET, *parts).verify()
    raise Checked


CALLS = {
    **{f"program {n}": functools.partial(check_seed, "cuda", n) for n in range(5000, 5016)},
    **{f"control flow {n}": functools.partial(check_seed, "cuda", n, steers=True) for n in range(4)},
    "int8 product": lambda: on_gpu(np.matmul)(*np.ones((2, 64, 64), np.int8)),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_compiler_accepts_it(name, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(CudaCompiled, "runs_here", True)
    monkeypatch.setattr(CudaCompiled, "load", check_types)
    with pytest.raises(Checked):
        CALLS[name]()

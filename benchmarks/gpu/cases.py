"""The programs at sizes that fill an H100, and overflow its L2 several times."""

from benchmarks import programs
from benchmarks.cases import Case, matmul

ROWS, HEADS = (32768, 4096), (32, 4096, 128)
SHAPES = {
    programs.add_rms_norm: ROWS,
    programs.layer_norm: ROWS,
    programs.softmax: ROWS,
    programs.swiglu: ROWS,
    programs.quantise_rows: ROWS,
    programs.rope: (32768, 32, 128),
    programs.cross_entropy: (4096, 50257),
    programs.adam_step: (64_000_000,),
    programs.batch_to_space: (256, 65, 65, 128),
    matmul: (8192,),
    programs.linear_gelu: (8192, 4096, 8192),
    programs.gated_mlp: (4096, 4096, 11008),
    programs.causal_attention: HEADS,
    programs.flash_attention: HEADS,
    programs.paged_attention: (128, 4096),
    programs.mixture_of_experts: (8192, 1024, 2048, 16),
}
CASES = {program.__name__: Case(program, "large", shape) for program, shape in SHAPES.items()}
DTYPES = ("bfloat16", "float32")

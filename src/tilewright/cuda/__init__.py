"""The CUDA back end. Blocks become Triton kernels, and the control program a Python function."""

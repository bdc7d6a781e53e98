"""Checks and times the CUDA target beside eager PyTorch and Inductor: `python -m benchmarks.gpu`."""

"""Whole models with their real weights, through `torch.compile` and through ONNX."""

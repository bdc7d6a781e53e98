"""The ONNX formulation in standard operators, under `tilewright.onnx`."""

import tilewright.onnx
from benchmarks.contenders import Runner, onnx_runtime


def formulations(case):
    return onnx_runtime.formulations(case)[:1]


def prepare(formulation, case, args):
    model, inputs = onnx_runtime.typed_model(formulation, args)
    return Runner(tilewright.onnx.prepare(model).run, (inputs,), lambda outputs, _: list(outputs))

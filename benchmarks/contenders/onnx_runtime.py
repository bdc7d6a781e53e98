"""ONNX Runtime with static shapes, every graph optimisation, and inputs and outputs bound beforehand."""

import onnx
import onnxruntime
import onnxscript.optimizer

from benchmarks.contenders import Runner, onnx_programs


def formulations(case):
    return onnx_programs.FORMULATIONS[case.name]


def prepare(formulation, case, args):
    model = typed_model(formulation, args)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(arg) for arg in args]
    binding = session.io_binding()
    for graph_input, value in zip(model.graph.input, values, strict=True):
        binding.bind_ortvalue_input(graph_input.name, value)
    for position, output in enumerate(model.graph.output):
        if case.updated:
            binding.bind_ortvalue_output(output.name, values[case.updated[position]])
        else:
            binding.bind_output(output.name)
    return Runner(session.run_with_iobinding, (binding,), lambda *_: binding.copy_outputs_to_cpu())


def typed_model(formulation, args) -> onnx.ModelProto:
    model = formulation.to_model_proto(opset_version=onnx_programs.op.version)
    for graph_input, arg in zip(model.graph.input, args, strict=True):
        element = onnx.helper.np_dtype_to_tensor_dtype(arg.dtype)
        graph_input.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, arg.shape))
    # Folds the casts that onnxscript puts on literals, which ONNX Runtime would run on every call.
    return onnxscript.optimizer.optimize(model)

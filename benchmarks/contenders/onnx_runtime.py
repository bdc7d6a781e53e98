"""ONNX Runtime with static shapes, every graph optimisation, and inputs and outputs bound beforehand."""

import onnx
import onnxruntime
import onnxscript.optimizer

from benchmarks.contenders import Runner, as_stored, onnx_field_programs, onnx_further_programs, onnx_programs

FORMULATIONS = (
    onnx_programs.FORMULATIONS | onnx_field_programs.FORMULATIONS | onnx_further_programs.FORMULATIONS
)


def formulations(case):
    """A graph whose attributes hold sizes is made by a function of the case's shape."""
    graphs = FORMULATIONS[case.name]
    return [each if isinstance(each, onnxscript.OnnxFunction) else each(*case.shape) for each in graphs]


def prepare(formulation, case, args):
    model, args = typed_model(formulation, args)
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
    # Its first run plans its memory, and its second allocates that. Neither must be timed.
    if not case.updated:
        session.run_with_iobinding(binding)
    return Runner(session.run_with_iobinding, (binding,), lambda *_: binding.copy_outputs_to_cpu())


def typed_model(formulation, args) -> tuple[onnx.ModelProto, list]:
    """The model, and the arguments that are its inputs."""
    model, inputs = formulation.to_model_proto(opset_version=onnx_programs.op.version), []
    for graph_input, arg in zip(list(model.graph.input), as_stored(args), strict=True):
        if graph_input.name in onnx_field_programs.CONSTANT_INPUTS.get(formulation.__name__, ()):
            model.graph.initializer.append(onnx.numpy_helper.from_array(arg, graph_input.name))
            model.graph.input.remove(graph_input)
            continue
        inputs.append(arg)
        element = onnx.helper.np_dtype_to_tensor_dtype(arg.dtype)
        graph_input.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, arg.shape))
    # Folds the casts that onnxscript puts on literals, which ONNX Runtime would run on every call.
    return onnxscript.optimizer.optimize(model), inputs

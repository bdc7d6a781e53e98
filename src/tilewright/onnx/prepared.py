"""A model as a jitted function of its inputs."""

import functools
import inspect
import os
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from onnx.backend.base import BackendRep, namedtupledict

from tilewright.composites import constants
from tilewright.errors import CompileError
from tilewright.frontend.capture.sizes import dimension_name, identifier
from tilewright.frontend.diagnostics import NUMPY_ERRORS
from tilewright.frontend.tracer import Tracer
from tilewright.ir.buffers import Buffer
from tilewright.jitted import Jitted
from tilewright.layers import flow
from tilewright.onnx.errors import UnsupportedModel
from tilewright.onnx.inputs import Declared
from tilewright.onnx.interpreter import Graph
from tilewright.onnx.loading import Model
from tilewright.onnx.values import MOST_ENTRIES, NeedsInputs, constant
from tilewright.options import Options
from tilewright.program import Program
from tilewright.steps import ArrayBytes

# An input that replaces an initializer is passed by this and its name.
_KEYWORD = "input "


class Prepared(BackendRep):
    """What `prepare` gives. It compiles at the first run with each kind of inputs, as `tw.jit` does."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model = model
        self._declared = {value.name: Declared.of(value) for value in model.graph.input}
        self.inputs = tuple(x for x in self._declared.values() if x.name not in model.weights)
        """Those that a run must give, in order."""
        self.replaceable = tuple(x for x in self._declared.values() if x.name in model.weights)
        """The initializers that a run may replace, by name."""
        self.outputs = tuple(map(Declared.of, model.graph.output))
        self._names = dict.fromkeys(x.name for x in self.inputs)
        self._results = _outputs_type(tuple(x.name for x in self.outputs))
        # The inputs that decide the program's structure, as an axis does. They are passed as bytes.
        self._structural: frozenset[str] = frozenset()

        def function(*args: Any, **keywords: Any) -> tuple[Any, ...]:
            given = {x.name: value for x, value in zip(self.inputs, args, strict=True)}
            return self._trace(given | {key.removeprefix(_KEYWORD): x for key, x in keywords.items()})

        function.__name__ = "model"
        function.__signature__ = _signature(self.inputs)  # type: ignore[attr-defined]
        self._jitted = Jitted(function, options)

    @property
    def compilations(self) -> int:
        """How many programs it has built or loaded so far."""
        return self._jitted.compilations

    def run(self, inputs: Any) -> tuple[Any, ...]:  # type: ignore[override]
        """`inputs` is a list in the model's order, a dict by name, or one array.

        The result is a tuple, which the outputs' names index too.
        """
        # Inputs that fit a program as they are have nothing to convert.
        outputs = None
        if type(inputs) in (list, tuple):
            outputs = self._jitted.attempt(*inputs)
        elif type(inputs) is dict and inputs.keys() == self._names.keys():
            outputs = self._jitted.attempt(*map(inputs.get, self._names))
        elif type(inputs) is np.ndarray:
            outputs = self._jitted.attempt(inputs)
        return tuple.__new__(self._results, self._call(self._jitted, inputs) if outputs is None else outputs)

    def compile(self, inputs: Any) -> Program:
        """The `tw.Program` for such inputs, compiled now unless there is one already. Runs nothing."""
        program: Program = self._call(self._jitted.compile, inputs)
        return program

    def save(self, path: str | os.PathLike[str], inputs: Any) -> None:
        """Writes the program for such inputs, which `tw.load` opens without ONNX.

        It takes the inputs in order, and gives a tuple. Unless `dynamic` was False, the dimensions that the
        model leaves open stay so.
        """
        from tilewright.saving import files

        jitted = self._jitted.with_options()
        jitted.expect_changes(
            {
                dimension_name(parameter, axis, len(x.shape or ())): size or object()
                for parameter, x in zip(_signature(self.inputs).parameters, self.inputs, strict=True)
                for axis, size in enumerate(x.shape or ())
                if not isinstance(size, int)
            }
        )
        names = files.Names(
            [x.name for x in self.inputs],
            [x.shape or () for x in self.inputs],
            [x.name for x in self.outputs],
            _KEYWORD,
        )
        files.save(self._call(jitted.compile, inputs), path, names)

    def as_call(self, inputs: Any) -> tuple[Jitted, tuple[Any, ...], dict[str, Any]]:
        """The jitted function, and the arguments that it and its program take for these inputs."""
        self.compile(inputs)
        args, kwargs = self._call(lambda *args, **kwargs: (args, kwargs), inputs)
        return self._jitted, args, kwargs

    def _call(self, function: Callable[..., Any], inputs: Any) -> Any:
        while True:
            structural = self._structural
            args, keywords = self._arguments(inputs, structural)
            try:
                return function(*args, **keywords)
            except CompileError as error:
                if isinstance(error, NUMPY_ERRORS):  # The model or its inputs are at fault.
                    raise
                if self._structural == structural:
                    raise UnsupportedModel(str(error)) from None

    def _arguments(self, inputs: Any, structural: frozenset[str]) -> tuple[Sequence[Any], dict[str, Any]]:
        given = {
            name: ArrayBytes.of(np.asarray(x)) if name in structural and x is not None else x
            for name, x in self._named(inputs).items()
        }
        args = [given.pop(x.name) for x in self.inputs]
        return args, {_KEYWORD + name: x for name, x in given.items()}

    def _named(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self.inputs):
                raise ValueError(
                    f"the number of inputs must be {len(self.inputs)}, not {len(listed)}. {self._usage()}"
                )
            return {x.name: x.argument(value) for x, value in zip(self.inputs, listed, strict=True)}
        if unknown := [name for name in inputs if name not in self._declared]:
            raise ValueError(f"the model has no input {unknown[0]!r}. {self._usage()}")
        if missing := [x.name for x in self.inputs if x.name not in inputs and not x.is_optional]:
            raise ValueError(f"the input {missing[0]!r} is missing. {self._usage()}")
        absent = {x.name: None for x in self.inputs}
        return absent | {name: self._declared[name].argument(value) for name, value in inputs.items()}

    def _usage(self) -> str:
        return f"The model takes {', '.join(f'{x.name!r}: {x}' for x in self.inputs) or 'none'}"

    def _trace(self, given: Mapping[str, Any]) -> tuple[Any, ...]:
        model = self._model
        values = {name: constant(array) for name, array in model.weights.items()}
        for name, value in given.items():
            values[name] = self._declared[name].checked(
                constant(value.array) if type(value) is ArrayBytes else value
            )
        try:
            with flow.session():
                return tuple(map(_fresh, Graph(model.graph, model.opsets, ChainMap(values))()))
        except NeedsInputs as error:
            small = {buffer: name for name, x in given.items() for buffer in _buffer_if_small(x)}
            if error.arguments <= small.keys():
                self._structural |= {small[buffer] for buffer in error.arguments}
            raise


@functools.lru_cache
def _outputs_type(names: tuple[str, ...]) -> type[tuple[Any, ...]]:
    """ONNX's named tuple, made fit to pickle, so that a worker process can return it."""
    kind: Any = namedtupledict("Outputs", list(names))
    kind.__reduce__ = lambda self: (_outputs, (names, tuple(self)))
    return cast(type[tuple[Any, ...]], kind)


def _outputs(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return tuple.__new__(_outputs_type(names), values)


def _signature(inputs: tuple[Declared, ...]) -> inspect.Signature:
    """Gives the printed IR the inputs' names, as far as they are identifiers."""
    names = [f"in{position}_{identifier(x.name)}" for position, x in enumerate(inputs)]
    return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names])


def _buffer_if_small(x: Any) -> list[Buffer]:
    is_small = isinstance(x, Tracer) and x.size <= MOST_ENTRIES
    return (
        [unknown for unknown in constants.unknowns(x.node) if isinstance(unknown, Buffer)] if is_small else []
    )


def _fresh(value: Any) -> Any:
    """Each output gets memory of its own, in C order."""
    if isinstance(value, list):
        return list(map(_fresh, value))
    return None if value is None else Tracer.fresh(value.node)

"""What a command works on: a function in a file, an ONNX model or a saved program."""

import importlib.util
import inspect
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tilewright.callables import fields_of, leaves_of
from tilewright.cli.inputs import Wanted
from tilewright.jitted import Jitted, jit
from tilewright.program import Program


class Call(NamedTuple):
    """A compiled program and its arguments. `function` is jitted, unless there is only the program.

    `inputs` are the arguments by name, and those in `random` were made at random.
    """

    function: Callable[..., Any]
    program: Program
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    inputs: Mapping[str, Any]
    output_names: Sequence[str] = ()
    random: frozenset[str] = frozenset()
    save: Callable[[Path], None] | None = None  # Where that takes more than `program.save`.

    def run(self) -> dict[str, Any]:
        """The results by name, after the inputs that it wrote. A name that is taken gains a "_"."""
        result = self.program(*self.args, **self.kwargs)
        whole = dict(zip(self.output_names, result, strict=True)) if self.output_names else result
        written = [(name, x) for name, x in self.inputs.items() if name in self.program.written]
        named: dict[str, Any] = {}
        for name, value in (*written, *leaves_of("" if fields_of(whole) else "result", whole)):
            while name in named:
                name += "_"
            named[name] = value
        return named


class Subject(Protocol):
    @property
    def wanted(self) -> Sequence[Wanted]: ...

    def compile(self, inputs: Mapping[str, Any]) -> Call: ...


def source_file(name: str) -> Path | None:
    """The file of "file.py:function"."""
    file = name if name.endswith(".py") else name.rpartition(":")[0]
    return Path(file) if file.endswith(".py") else None


def opened(name: str, options: Mapping[str, Any]) -> Subject:
    """`options` are those of `tw.jit`."""
    if file := source_file(name):
        return Function(file, "" if name.endswith(".py") else name.rpartition(":")[2], options)
    with open(name, "rb") as contents:
        is_saved = name.endswith(".tw") or contents.read(2) == b"PK"
    return Saved(Path(name), options) if is_saved else Model(Path(name), options)


class Function:
    def __init__(self, file: Path, name: str, options: Mapping[str, Any]) -> None:
        function = _defined(file, name)
        self._jitted = (function if isinstance(function, Jitted) else jit(function)).with_options(**options)
        parameters = inspect.signature(self._jitted.__wrapped__).parameters.values()
        self._parameters = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.wanted = [Wanted(p.name, has_default=p.default is not p.empty) for p in self._parameters]

    def compile(self, inputs: Mapping[str, Any]) -> Call:
        """Inputs go by position up to the first that is left out."""
        args, kwargs = [], dict(inputs)
        for p in self._parameters:
            if p.kind is p.KEYWORD_ONLY or (p.name not in kwargs and p.kind is not p.POSITIONAL_ONLY):
                break
            args.append(kwargs.pop(p.name, p.default))
        return Call(self._jitted, self._jitted.compile(*args, **kwargs), args, kwargs, inputs)


def _defined(file: Path, name: str) -> Callable[..., Any]:
    """Runs the file as Python would import it from its own folder."""
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    sys.path.insert(0, str(file.resolve().parent))
    names = runpy.run_path(str(file))
    if callable(function := names.get(name)):
        return function  # type: ignore[no-any-return]
    own = [
        key for key, x in names.items() if callable(x) and getattr(x, "__module__", "") == names["__name__"]
    ]
    problem = f"{file} has no function {name!r}" if name else f"name a function, as in {file}:FUNCTION"
    raise ValueError(f"{problem}. It defines {', '.join(own) or 'none'}")


class Model:
    def __init__(self, file: Path, options: Mapping[str, Any]) -> None:
        if importlib.util.find_spec("onnx") is None:
            raise ImportError("models need the onnx package. Install it with: pip install 'tilewright[onnx]'")
        self._model = importlib.import_module("tilewright.onnx").prepare(file, **options)
        self.wanted = [
            Wanted(x.name, x.dtype, x.shape, x.is_optional or x not in self._model.inputs, not x.is_sequence)
            for x in (*self._model.inputs, *self._model.replaceable)
        ]

    def compile(self, inputs: Mapping[str, Any]) -> Call:
        program, names = self._model.compile(inputs), [x.name for x in self._model.outputs]
        function, args, kwargs = self._model.as_call(inputs)
        return Call(
            function, program, args, kwargs, inputs, names, save=lambda path: self._model.save(path, inputs)
        )


class Saved:
    def __init__(self, file: Path, options: Mapping[str, Any]) -> None:
        from tilewright.saving import files, inputs

        if "dynamic" in options:
            raise ValueError("which sizes are symbolic was settled when the program was saved")
        self._program = files.load(file, **options)
        self._inputs = inputs.Inputs(self._program.convention)
        self.wanted = [Wanted(*x, is_array=x.shape is not None) for x in self._inputs.parameters]

    def compile(self, inputs: Mapping[str, Any]) -> Call:
        program, (args, kwargs) = self._program, self._inputs.arguments(inputs)
        if not program.fits(*args, **kwargs):
            raise ValueError(f"the inputs don't fit {program.name}: {program.misfit(*args, **kwargs)}")
        given = {name: self._inputs.passed[name] for name in inputs}
        return Call(program, program, args, kwargs, given, program.convention.call.output_names)

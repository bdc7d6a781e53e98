"""The tensor level's dynamic primitives: integers read from tensors, loops and branches.

These are effects: each is listed in the `effects` of the graph or of the control node whose body
makes it, so it keeps its place in the program's order. That order alone puts the `Scalar` that
defines a variable before the nodes whose shapes and maps use it.
"""

from dataclasses import dataclass

from tilewright.ir.dtypes import BOOL, I64, DType
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Node, Scope, Shape, require


@dataclass(eq=False, repr=False)
class Scalar(Node):
    """Gives `variable` the value of a 0-d int64 tensor, which is known to lie within the variable's range."""

    source: Node
    variable: Var

    def infer(self) -> tuple[Shape, DType]:
        require((self.source.shape, self.source.dtype) == ((), I64), "a scalar is read from one int64")
        return (), I64


@dataclass(eq=False, repr=False)
class Require(Node):
    """Ends the call with `error(message)` unless the 0-d `valid` holds."""

    valid: Node
    error: str
    message: str

    def infer(self) -> tuple[Shape, DType]:
        require((self.valid.shape, self.valid.dtype) == ((), BOOL), "a requirement is one bool")
        return (), BOOL


@dataclass(eq=False, repr=False)
class Carried(Node):
    """A value as a run of a control node's body finds it."""

    sizes: Shape
    element: DType

    def infer(self) -> tuple[Shape, DType]:
        return self.sizes, self.element


@dataclass(eq=False, repr=False)
class Control(Node):
    """Runs a body, the nodes of the scope `inner`, any number of times. It may read any outer node.

    `parameters` start as `initial`, and after each run become `results`. `Result` nodes give their
    last values. The three agree in dtype and shape, except that a 1-D value may change its length:
    then the front end carries that length too, and reads it with a `Scalar` before the value is made.
    """

    inner: Scope
    initial: tuple[Node, ...]
    parameters: tuple[Node, ...]
    results: tuple[Node, ...]
    effects: tuple[Node, ...]

    def infer(self) -> tuple[Shape, DType]:
        for first, parameter, last in zip(self.initial, self.parameters, self.results, strict=True):
            fits = (
                first.shape == parameter.shape == last.shape or first.ndim == parameter.ndim == last.ndim == 1
            )
            require(fits and first.dtype == parameter.dtype == last.dtype, "a carried value changes its type")
        return (), BOOL


@dataclass(eq=False, repr=False)
class Loop(Control):
    """`variable` counts the runs, from 0 up to its extent, or without end if it has none.

    The loop also ends when the 0-d bool at place `proceed` of the carried values is false before a
    run. `independent` is the user's word that runs don't conflict.
    """

    variable: Var
    proceed: int | None = None
    independent: bool = False

    @property
    def tiling_needs(self) -> Shape:
        return () if self.variable.extent is None else (self.variable.extent,)

    @property
    def tiled_ahead(self) -> bool:
        return self.proceed is None


@dataclass(eq=False, repr=False)
class Branch(Control):
    """Runs once if the 0-d bool `condition` holds. An `else` is a second branch, on its negation."""

    condition: Node


@dataclass(eq=False, repr=False)
class Result(Node):
    """What a control node carries at `place` when it ends."""

    control: Node
    place: int
    sizes: Shape

    def infer(self) -> tuple[Shape, DType]:
        assert isinstance(self.control, Control)
        return self.sizes, self.control.parameters[self.place].dtype

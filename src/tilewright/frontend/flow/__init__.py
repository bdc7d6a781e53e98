"""Python's control flow on traced values: what the code from `tilewright.frontend.syntax` calls.

On concrete values everything here does what Python would. On a traced condition both arms are traced, and a
loop's body is traced until what it carries stops changing. They become the nodes of `tilewright.ir.control`.
"""

from tilewright.frontend.flow.choices import Choice, both, choose, either, guard, negation, truth
from tilewright.frontend.flow.counting import iterator, parallel, tiles
from tilewright.frontend.flow.exceptions import bound, raised, shown, trying, uncatchable
from tilewright.frontend.flow.frames import Frame
from tilewright.frontend.flow.loops import Looping
from tilewright.frontend.flow.numbers import builtin
from tilewright.frontend.flow.session import Session, compiling, identical, side_effect, unroll_blurring_loops
from tilewright.frontend.flow.snapshots import CONSUMABLE

__all__ = [
    "CONSUMABLE",
    "Choice",
    "Frame",
    "Looping",
    "Session",
    "both",
    "bound",
    "builtin",
    "choose",
    "compiling",
    "either",
    "guard",
    "identical",
    "iterator",
    "negation",
    "parallel",
    "raised",
    "shown",
    "side_effect",
    "tiles",
    "truth",
    "trying",
    "uncatchable",
    "unroll_blurring_loops",
]

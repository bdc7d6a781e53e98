"""Rewrites a function's syntax tree, so that its control flow can depend on traced values.

Python lets no object overload `if`, `for` or `and`. The rewritten code hands each such decision to
`tilewright.frontend.flow`, which it finds in the free variable named `FLOW`.
"""

from tilewright.frontend.syntax.code import assigns_outside, nests_too_deeply, rewritten
from tilewright.frontend.syntax.templates import FLOW

__all__ = ["FLOW", "assigns_outside", "nests_too_deeply", "rewritten"]

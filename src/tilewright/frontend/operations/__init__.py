"""NumPy's operations on tracers, one family to a module. Importing them fills the dispatch tables."""

from tilewright.frontend.operations import (
    attributes,
    choices,
    constructors,
    folding,
    indexing,
    joining,
    numbers,  # noqa: F401
    products,
    reductions,
    shapes,
    statistics,
    transfers,
    ufuncs,
)

FAMILIES = (
    ufuncs,
    choices,
    reductions,
    statistics,
    products,
    shapes,
    indexing,
    transfers,
    joining,
    constructors,
    attributes,
    folding,
)

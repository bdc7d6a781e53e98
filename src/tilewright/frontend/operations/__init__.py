"""NumPy's operations on tracers, one family to a module. Importing them fills the dispatch tables."""

from tilewright.frontend.operations import (
    attributes,
    choices,
    compaction,
    constructors,
    folding,
    indexing,
    joining,
    numbers,  # noqa: F401
    products,
    reductions,
    shapes,
    sorting,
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
    sorting,
    compaction,
    constructors,
    attributes,
    folding,
)

"""NumPy's operations on tracers, one family to a module. Importing them fills the dispatch tables."""

from tilewright.frontend.operations import (
    attributes,
    bits,
    choices,
    compaction,
    constructors,
    folding,
    histograms,
    indexing,
    joining,
    numbers,  # noqa: F401
    products,
    quantiles,
    reductions,
    sampled,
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
    quantiles,
    histograms,
    sampled,
    products,
    shapes,
    indexing,
    transfers,
    joining,
    sorting,
    compaction,
    bits,
    constructors,
    attributes,
    folding,
)

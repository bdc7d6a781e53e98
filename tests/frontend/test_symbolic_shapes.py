"""Every family of operations with symbolic dimensions, at the example's sizes and at others."""

import pytest
from frontend.oracle import snippets
from frontend.symbolic_oracle import check_resized
from frontend.test_operations import TABLES

# What each of the arguments' sizes becomes.
CHANGES = [{}, {3: 4, 4: 6, 5: 7, 6: 9}, {3: 1, 4: 1, 6: 1}, {5: 1}, {3: 0, 4: 0}, {5: 0}]
# With a size of 0 or 1, NumPy counts more layouts as contiguous, and treats `cov` and `ix_` specially.
ONLY_LARGER = ("x.T.strides", "np.ascontiguousarray(m.T)[0]", "z.reshape(-1)[:3]", "rowvar", "np.ix_(rows")


@pytest.mark.parametrize(
    "snippet", [line for table in TABLES for line in snippets(table)], ids=lambda line: line[:50]
)
def test_equals_numpy_at_any_size(snippet):
    check_resized(snippet, CHANGES[:2] if any(part in snippet for part in ONLY_LARGER) else CHANGES)

"""Target-independent passes, from the tensor level to the execute level."""

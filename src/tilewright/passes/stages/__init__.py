"""From the graph to stages, which are whole-tensor assignments, and rewrites of those."""

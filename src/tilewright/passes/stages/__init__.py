"""From the graph to stages, which are whole-tensor assignments; and what can be asked of those, or done to them."""

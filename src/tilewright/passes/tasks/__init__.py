"""From kernels to blocks, and from those to waves of tasks."""

"""From stages to kernels: fusion, schedules, tile sizes and their prices."""

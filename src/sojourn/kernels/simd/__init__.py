"""Vector instructions for numba, and functions that run in their lanes."""

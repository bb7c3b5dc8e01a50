"""Checks of a machine's devices, and timings of the real updates on them."""

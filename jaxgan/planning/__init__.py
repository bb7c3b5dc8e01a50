"""Compiling a job for TPUs or GPUs without them."""

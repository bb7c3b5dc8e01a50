"""Compiling a job for a TPU slice without one."""

"""Compiler settings for the programs that are checked but not timed."""

import contextlib
from typing import Any

import jax


def matmul_precision(dtype: str | None) -> contextlib.AbstractContextManager:
    """By default, TPUs and GPUs round the factors of a float32 product to fewer bits."""
    if dtype == "float32":
        return jax.default_matmul_precision("highest")
    return contextlib.nullcontext()


def compiler_options() -> dict[str, Any]:
    """On a CPU, optimising a program takes far longer than running it once."""
    if jax.default_backend() != "cpu":
        return {}
    return {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}

"""Compiler settings that keep the self-test exact and quick."""

import contextlib
from typing import Any

import jax


def matmul_precision(dtype: str | None) -> contextlib.AbstractContextManager:
    """By default, TPUs and GPUs round the factors of a float32 product to fewer bits."""
    if dtype == "float32":
        return jax.default_matmul_precision("highest")
    return contextlib.nullcontext()


def compiler_options(*, optimise: bool = False) -> dict[str, Any]:
    """On a CPU, optimising a program takes far longer than running it once."""
    if jax.default_backend() != "cpu":
        return {}
    # The programs already compile in parallel, so splitting each of them only adds work.
    options = {"xla_cpu_parallel_codegen_split_count": 1}
    return options if optimise else options | {"xla_backend_optimization_level": 0}

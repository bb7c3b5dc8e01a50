"""Comparing two results that should agree, and the compiler settings to compute them with."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxgan.devices import Tree
from jaxgan.training.cluster import hosts


@dataclasses.dataclass(frozen=True)
class Check:
    name: str
    status: str  # "passed", "failed" or "skipped".
    error: float | None = None  # None if nothing finite was measured.
    bound: float | None = None
    detail: str = ""  # Where the error was largest, or why there is none.


def skip(name: str, reason: str) -> Check:
    return Check(name, "skipped", detail=reason)


def run_check(name: str, bound: float, measure: Callable[[], Mapping[str, float]]) -> Check:
    """Passes if no named error, on any host, exceeds `bound`. Every host must call it."""
    try:
        errors = measure()
    except jax.errors.JaxRuntimeError as fault:  # The device or its compiler failed.
        errors = {str(fault).strip().partition("\n")[0][:300]: math.inf}
    everywhere = [pair for theirs in hosts.gather(errors) for pair in theirs.items()]
    where, error = max(everywhere, key=lambda pair: pair[1])
    status = "passed" if error <= bound else "failed"
    return Check(name, status, error if math.isfinite(error) else None, bound, where * (error > 0))


def relative_errors(found: Mapping[str, Tree], wanted: Mapping[str, Tree]) -> dict[str, float]:
    """Returns each name's relative error in the L2 norm. NaN counts as infinite."""
    return {name: _relative_error(found[name], wanted[name]) for name in wanted}


def _relative_error(found: Tree, wanted: Tree) -> float:
    difference = size = 0.0
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        theirs = np.asarray(theirs, np.float64)
        difference += np.square(np.asarray(ours, np.float64) - theirs).sum()
        size += np.square(theirs).sum()
    finite = size > 0 and math.isfinite(size + difference)
    return math.sqrt(difference / size) if finite else math.inf


def matmul_precision(dtype: str | None) -> contextlib.AbstractContextManager:
    """Makes float32 products exact, where TPUs and GPUs would round their factors."""
    if dtype == "float32":
        return jax.default_matmul_precision("highest")
    return contextlib.nullcontext()


def compiler_options(*, optimise: bool = False) -> dict[str, Any]:
    """Options for quick compiling on a CPU, where optimising takes far longer than one run."""
    if jax.default_backend() != "cpu":
        return {}
    # The programs already compile in parallel, so splitting each of them only adds work.
    options = {"xla_cpu_parallel_codegen_split_count": 1}
    return options if optimise else options | {"xla_backend_optimization_level": 0}

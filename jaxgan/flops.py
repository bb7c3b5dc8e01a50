"""Counts the arithmetic of a traced program. XLA's own count takes a loop's body only once."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core


def flops_of(function: Callable[..., Any], *shapes: Any, platform: str = "") -> int:
    return count_flops(jax.make_jaxpr(function)(*shapes).jaxpr, platform)


def count_flops(jaxpr: core.Jaxpr, platform: str = "") -> int:
    """The FLOPs of products and convolutions, over all devices. A multiply-add counts as two."""
    used, total = set(map(id, jaxpr.outvars)), 0
    for equation in reversed(jaxpr.eqns):  # The compiler drops what nothing uses.
        if not used.isdisjoint(map(id, equation.outvars)):
            used.update(map(id, equation.invars))
            total += _of_equation(equation, platform)
    return total


def _of_equation(equation: core.JaxprEqn, platform: str) -> int:
    options = equation.params
    if equation.primitive.name not in ("dot_general", "conv_general_dilated"):
        inner = [count_flops(each, platform) for each in core.jaxprs_in_params(options)]
        if branches := options.get("branches_platforms"):  # The last is the default.
            return next((n for n, b in zip(inner, branches) if platform in (b or ())), inner[-1])  # noqa: B905
        if equation.primitive.name == "cond":
            return max(inner)
        if equation.primitive.name == "shard_map":  # Its shapes are those of one device.
            return sum(inner) * options["mesh"].size
        return sum(inner) * (options["length"] if equation.primitive.name == "scan" else 1)
    left, right, result = (each.aval.shape for each in (*equation.invars, *equation.outvars))  # type: ignore[attr-defined]
    if equation.primitive.name == "dot_general":
        (summed_axes, _), _ = options["dimension_numbers"]
        terms = math.prod(left[axis] for axis in summed_axes)
        return 2 * math.prod(result) * terms
    terms = math.prod(right) // right[options["dimension_numbers"].rhs_spec[0]]
    return 2 * math.prod(result) * terms // math.prod(options["lhs_dilation"])

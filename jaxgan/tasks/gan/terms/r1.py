"""R1 and R2 (Mescheder et al., 2018): half the squared gradient at real images, and at fakes."""

from typing import Any

import jax

from jaxgan.tasks.base import Metrics
from jaxgan.tasks.gan.terms.term import Context, Term

SIDES = {"r1": "real", "r2": "fake"}


def term(name: str, weight: Any, metrics: Metrics) -> Term:
    """It reads the gradients of the update's own pass, so `Critic.gradients_at` must be set."""

    def penalty(step: Context) -> tuple[jax.Array, Metrics]:
        return step.verdict.squared_gradient_norms[SIDES[name]].mean() / 2, metrics

    return Term(name, weight, penalty, f"penalty/{name}")

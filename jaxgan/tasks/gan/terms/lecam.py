"""LeCam regularisation (Tseng et al., 2021)."""

import jax
import jax.numpy as jnp
from jax.nn import relu

from jaxgan.tasks.gan.critic import HISTORY
from jaxgan.tasks.gan.terms.term import Context, Term


def term(weight: float) -> Term:
    return Term("lecam", weight, _penalty, "penalty/lecam")


def _penalty(step: Context) -> jax.Array:
    """Pulls each side's logits towards the other side's moving average."""
    logits, averages = step.verdict.logits, step.state[step.judge.name].stats[HISTORY]
    above, below = logits["real"] - averages["fake_logit"], averages["real_logit"] - logits["fake"]
    return jnp.mean(jnp.square(relu(above)) + jnp.square(relu(below)))

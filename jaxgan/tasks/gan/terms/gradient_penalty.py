"""WGAN-GP's penalty (Gulrajani et al., 2017), between each real image and its fake."""

import jax
import jax.numpy as jnp

from jaxgan.tasks.gan.critic import with_squared_gradient_norms
from jaxgan.tasks.gan.fakes import Examples
from jaxgan.tasks.gan.terms.term import Context, Term


def term(weight: float) -> Term:
    return Term("gradient", weight, _penalty, "penalty/gradient")


def _penalty(step: Context) -> jax.Array:
    """Pulls the norm of the critic's gradient towards one."""

    def forward(images: jax.Array) -> tuple[jax.Array, None]:
        return step.judge.apply(step.state, Examples(images, step.labels), step.key).output, None

    share = step.judge.devices.shard_batch(jax.random.uniform(step.key, (len(step.real), 1, 1, 1)))
    mixed = share * step.verdict.seen["real"] + (1 - share) * step.verdict.seen["fake"]
    _, squares = with_squared_gradient_norms(forward, mixed)
    # The root has no finite derivative at zero, where a dead critic would put it.
    return jnp.square(jnp.sqrt(squares + 1e-12) - 1).mean()

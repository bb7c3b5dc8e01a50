"""Adversarial losses and the critic's penalties, as functions of logits and gradients."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import relu, softplus

from jaxgan import user_code
from jaxgan.errors import UserError
from jaxgan.registry import LOSSES, Loss

CriticFn = Callable[[jax.Array], jax.Array]  # From images to logits.

HINGE = Loss(
    critic=lambda real, fake: relu(1 - real) + relu(1 + fake),
    generator=lambda real, fake: -fake,
)
NON_SATURATING = Loss(
    critic=lambda real, fake: softplus(-real) + softplus(fake),
    generator=lambda real, fake: softplus(-fake),
)
WASSERSTEIN = Loss(
    critic=lambda real, fake: fake - real,
    generator=lambda real, fake: -fake,
    relative=True,
)
RELATIVISTIC = Loss(
    critic=lambda real, fake: softplus(fake - real),
    generator=lambda real, fake: softplus(real - fake),
    paired=True,
    relative=True,
)


def checked(name: str, rows: int) -> Loss:
    """The registered loss. It is paired if the generator's side reads the real logits."""
    loss, logits = LOSSES[name], jax.ShapeDtypeStruct((rows,), jnp.float32)
    for player in ("critic", "generator"):
        what = f"The {player}'s function of the loss {name!r}"
        with user_code.reporting_faults(f"{what} failed when called as (real, fake)"):
            traced = jax.make_jaxpr(getattr(loss, player))(logits, logits)
        if (shapes := [each.shape for each in traced.out_avals]) not in ([(rows,)], [()]):
            raise UserError(
                f"{what} returns shapes {shapes} for {rows} logits, but must return one loss for "
                "each example."
            )
    generator = traced.jaxpr
    read = [*generator.outvars, *(each for step in generator.eqns for each in step.invars)]
    reads_real = any(each is generator.invars[0] for each in read)
    return dataclasses.replace(loss, paired=loss.paired or reads_real)


def squared_gradient_norms(critic: CriticFn, images: jax.Array) -> jax.Array:
    """For each image, the squared norm of its logit's gradient. R1 and R2 are half its mean."""
    gradients = jax.grad(lambda images: critic(images).sum())(images)
    return jnp.square(gradients).sum(axis=(1, 2, 3))


def gradient_penalty(critic: CriticFn, images: jax.Array) -> jax.Array:
    """WGAN-GP: pulls the norm of the critic's gradient towards one."""
    # The root has no finite derivative at zero, where a dead critic would put it.
    return jnp.square(jnp.sqrt(squared_gradient_norms(critic, images) + 1e-12) - 1).mean()


def logits_and_slopes(critic: Callable, *batches: jax.Array) -> tuple[Any, list[jax.Array], Any]:
    """Calls `critic`, which gives (logits, aux), once for both its logits and R1 or R2.

    The second result is `squared_gradient_norms` of each batch.
    """
    logits, pull_back, aux = jax.vjp(critic, *batches, has_aux=True)
    gradients = pull_back(jax.tree.map(jnp.ones_like, logits))
    return logits, [jnp.square(each).sum(axis=(1, 2, 3)) for each in gradients], aux


def lecam_penalty(
    real: jax.Array, fake: jax.Array, usual_real: jax.Array, usual_fake: jax.Array
) -> jax.Array:
    """Pulls each side's logits towards the other side's moving average."""
    return jnp.mean(jnp.square(relu(real - usual_fake)) + jnp.square(relu(usual_real - fake)))

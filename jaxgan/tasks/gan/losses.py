"""Adversarial losses and the critic's penalties, as functions of logits and gradients."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.nn import relu, softplus

Judge = Callable[[jax.Array], jax.Array]  # From images to logits.
OfLogits = Callable[[jax.Array, jax.Array], jax.Array]


@dataclasses.dataclass(frozen=True)
class Loss:
    """Each player's loss for each example, from the logits of (real, fake) images."""

    critic: OfLogits
    generator: OfLogits
    paired: bool = False  # Whether each fake is judged against the real image in its row.


LOSSES = {
    "hinge": Loss(
        critic=lambda real, fake: relu(1 - real) + relu(1 + fake),
        generator=lambda real, fake: -fake,
    ),
    "non_saturating": Loss(
        critic=lambda real, fake: softplus(-real) + softplus(fake),
        generator=lambda real, fake: softplus(-fake),
    ),
    "wasserstein": Loss(
        critic=lambda real, fake: fake - real,
        generator=lambda real, fake: -fake,
    ),
    "relativistic": Loss(
        critic=lambda real, fake: softplus(fake - real),
        generator=lambda real, fake: softplus(real - fake),
        paired=True,
    ),
}


def squared_slopes(judge: Judge, images: jax.Array) -> jax.Array:
    """For each image, the squared norm of its logit's gradient."""
    gradients = jax.grad(lambda images: judge(images).sum())(images)
    return jnp.square(gradients).sum(axis=(1, 2, 3))


def gradient_penalty(judge: Judge, images: jax.Array) -> jax.Array:
    """WGAN-GP: holds the slope at one."""
    # The root has no finite derivative at zero, where a dead critic would put it.
    return jnp.square(jnp.sqrt(squared_slopes(judge, images) + 1e-12) - 1).mean()


def zero_centred_penalty(judge: Judge, images: jax.Array) -> jax.Array:
    """R1 on real images, R2 on fakes: holds the slope at zero."""
    return squared_slopes(judge, images).mean() / 2


def lecam_penalty(
    real: jax.Array, fake: jax.Array, usual_real: jax.Array, usual_fake: jax.Array
) -> jax.Array:
    """Pulls each side's logits towards the other side's moving average."""
    return jnp.mean(jnp.square(relu(real - usual_fake)) + jnp.square(relu(usual_real - fake)))

"""How far each fake lies from the real image in its row, which its z encodes."""

import jax
import jax.numpy as jnp

from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.gan.terms.heads import FeatureCritic
from jaxgan.tasks.gan.terms.term import Context, Term


def pixels(weight: float) -> Term:
    def error(step: Context) -> jax.Array:
        return jnp.abs(premultiplied(step.fake) - premultiplied(step.target)).mean()

    return Term("pixels", weight, error, "loss/generator_pixels")


def features(weight: float, heads: FeatureCritic) -> Term:
    def error(step: Context) -> jax.Array:
        pairs = zip(*step.once(heads.maps), strict=True)
        return jnp.stack([jnp.square(a - b).mean(dtype=jnp.float32) for a, b in pairs]).sum()

    return Term("features", weight, error, "loss/generator_features")

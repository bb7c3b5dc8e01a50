"""R3GAN's burn-in: five values that ease along one cosine to those of the config."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict


class Scheduled(NamedTuple):
    """The values at one step. They are floats if there is no burn-in, and arrays if there is."""

    rate_factor: Any
    beta2: Any
    penalty_factor: Any  # On R1 and R2.
    strength: Any
    half_life: Any


def scheduled(config: ConfigDict, images_seen: jax.Array) -> Scheduled:
    burn_in = config.burn_in
    end = Scheduled(
        1.0, config.optimizer.beta2, 1.0, config.augment.strength, config.average.half_life
    )
    if not burn_in.images:
        return end
    start = Scheduled(burn_in.rate_factor, burn_in.beta2, burn_in.penalty_factor, 0.0, 0.0)
    left = (1 + jnp.cos(jnp.pi * jnp.minimum(images_seen / float(burn_in.images), 1))) / 2
    return jax.tree.map(lambda start, end: end + (start - end) * left, start, end)

"""Path length regularisation: a step in style space should change any image equally much."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.devices import Tree
from jaxgan.tasks import modules

_DECAY = 0.99


def lengths(
    generator: nn.Module, variables: Tree, styles: jax.Array, noise: jax.Array, rngs: Tree = None
) -> jax.Array:
    """For each example, how quickly its image moves along `noise` as its styles change."""

    def along_noise(styles: jax.Array) -> jax.Array:
        images: Tree = generator.apply(variables, styles, rngs=rngs, method="synthesize")
        return jnp.sum(images * noise) / math.sqrt(math.prod(noise.shape[1:3]))

    return jnp.sqrt(jnp.square(jax.grad(along_noise)(styles)).sum(axis=2).mean(axis=1))


def penalty(
    generator: nn.Module,
    variables: Tree,
    inputs: tuple[jax.Array, jax.Array],
    noise: jax.Array,
    key: jax.Array,
    usual: jax.Array,
) -> tuple[jax.Array, jax.Array, dict[str, Tree]]:
    """The penalty on (z, labels), the next moving average of the length, and the statistics."""
    styles, stats = modules.apply_training(generator, variables, key, *inputs, method="styles")
    found = lengths(generator, variables, styles, noise, modules.streams(key))
    usual = _DECAY * usual + (1 - _DECAY) * found.mean()
    return jnp.square(found - usual).mean(), usual, stats

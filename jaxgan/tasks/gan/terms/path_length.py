"""Path length regularisation: a step in style space should change any image equally much."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.devices import Tree
from jaxgan.tasks import modules
from jaxgan.tasks.gan.terms.term import Context, Term

_DECAY = 0.99


def term(weight: float, generator: nn.Module) -> Term:
    """The generator must have styles. The term keeps a moving average of the length."""

    def penalty(step: Context) -> tuple[jax.Array, Tree, Tree]:
        noise_key, key = jax.random.split(step.key)
        halves = jax.tree.map(lambda x: x[::2], step.pair.inputs)  # Half a batch is enough.
        noise = jax.random.normal(noise_key, step.real[::2].shape)
        inputs, noise = step.judge.devices.shard_batch((halves, noise))
        variables = step.state["generator"].variables
        styles = modules.apply_training(generator, variables, key, *inputs, method="styles").output
        found = lengths(generator, variables, styles, noise, modules.streams(key))
        length_ema = _DECAY * step.state["path"].stats["length"] + (1 - _DECAY) * found.mean()
        metrics, stats = {"generator/path_length": length_ema}, {"length": length_ema}
        return jnp.square(found - length_ema).mean(), metrics, stats

    return Term("path", weight, penalty, "penalty/path", lambda _: {"length": jnp.float32(0)})


def lengths(
    generator: nn.Module, variables: Tree, styles: jax.Array, noise: jax.Array, rngs: Tree = None
) -> jax.Array:
    """For each example, how quickly its image moves along `noise` as its styles change."""

    def along_noise(styles: jax.Array) -> jax.Array:
        images: Tree = generator.apply(variables, styles, rngs=rngs, method="synthesize")
        return jnp.sum(images * noise) / math.sqrt(math.prod(noise.shape[1:3]))

    return jnp.sqrt(jnp.square(jax.grad(along_noise)(styles)).sum(axis=2).mean(axis=1))

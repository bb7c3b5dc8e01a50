"""The exponential moving average (EMA) of the generator's weights, which is what gets sampled."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxgan.devices import Devices, Tree
from jaxgan.models.gan.layers import BatchNorm
from jaxgan.tasks import modules
from jaxgan.tasks.player import Player


def update_ema(average: Player, generator: Player, decay: float) -> Player:
    """Moves the average towards the generator. Early on it forgets faster."""
    count = generator.update_count
    rate = 1 - jnp.minimum(decay, count / (count + 9))
    return Player(optax.incremental_update(generator.params, average.params, rate), generator.stats)


def with_standing_statistics(
    average: Player, network: nn.Module, noise: tuple[int, int, int], classes: int, devices: Devices
) -> Player:
    """Measures batch statistics for these very weights; the live generator's do not fit them.

    `noise` is the number of batches to measure, their rows, and the length of z.
    """
    batches, rows, z_dim = noise

    def measure(key: jax.Array) -> Tree:
        z_key, label_key = jax.random.split(key)
        z = jax.random.normal(z_key, (rows, z_dim))
        labels = jax.random.randint(label_key, (rows,), 0, classes)
        inputs = devices.shard_batch((z, labels))
        with nn.intercept_methods(_without_momentum):
            _, stats = modules.apply_training(network, average.variables, key, *inputs)
        return stats["batch_stats"]

    def mean(each: jax.Array) -> jax.Array:
        return each.mean(axis=0).astype(each.dtype)

    keys = jax.random.split(jax.random.key(0), batches)
    measured = jax.tree.map(mean, jax.lax.map(measure, keys))
    return average.replace(stats=average.stats | {"batch_stats": measured})


def _without_momentum(method: Callable, args: Any, kwargs: Any, context: Any) -> Any:
    """Makes each batch norm store the statistics of this batch alone."""
    if isinstance(context.module, nn.BatchNorm | BatchNorm):
        # The layer is a copy that lasts for this one call of `apply`.
        object.__setattr__(context.module, "momentum", 0.0)
    return method(*args, **kwargs)

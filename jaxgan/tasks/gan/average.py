"""The averaged generator, which is the one that gets sampled."""

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.models.gan import Generator
from jaxgan.tasks.player import Player


def follow(average: Player, generator: Player, decay: float) -> Player:
    """Moves the average towards the generator. Early on it forgets faster."""
    count = generator.update_count
    rate = 1 - jnp.minimum(decay, count / (count + 9))
    params = optax.incremental_update(generator.params, average.params, rate)
    return Player(params, generator.stats | {"batch_stats": average.stats["batch_stats"]})


def with_standing_statistics(
    average: Player, network: Generator, config: ConfigDict, devices: Devices
) -> Player:
    """Measures batch statistics for these very weights; the live generator's do not fit them."""
    network = network.clone(momentum=0.0)
    rows = config.batch_size // config.accumulate

    def measure(key: jax.Array) -> Tree:
        z_key, label_key = jax.random.split(key)
        z = jax.random.normal(z_key, (rows, config.model.z_dim))
        labels = jax.random.randint(label_key, (rows,), 0, network.classes)
        inputs = devices.split((z, labels))
        return network.apply(average.variables, *inputs, train=True, mutable="batch_stats")[1]

    keys = jax.random.split(jax.random.key(0), config.average.standing_batches)
    measured = jax.tree.map(lambda each: each.mean(axis=0), jax.lax.map(measure, keys))
    return average.replace(stats=average.stats | measured)

"""The exponential moving average (EMA) of the generator's weights, which is what gets sampled."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxgan.devices import Devices, Tree
from jaxgan.models.gan.layers import BatchNorm
from jaxgan.tasks import modules
from jaxgan.tasks.base import Metrics, State
from jaxgan.tasks.player import Player


@dataclasses.dataclass(frozen=True)
class Average:
    """Moves the averaged weights towards the generator's, and copies its statistics."""

    decay: float
    rate: jax.Array | None = None  # In place of the decay, from `rate_by_half_life`.
    name: str = "average"
    generator: str = "generator"

    def __call__(self, state: State) -> tuple[State, Metrics]:
        generator, rate, metrics = state[self.generator], self.rate, {}
        if rate is None:  # Early on, the average forgets faster.
            updates = generator.update_count
            rate = 1 - jnp.minimum(self.decay, updates / (updates + 9))
        else:
            metrics[f"{self.name}/rate"] = rate
        params = optax.incremental_update(generator.params, state[self.name].params, rate)
        return state | {self.name: Player(params, generator.stats)}, metrics


def rate_by_half_life(
    half_life: jax.Array, ramp: float, images_seen: jax.Array, images_per_step: int
) -> jax.Array:
    """The half-life is in images. With `ramp`, it is at most that share of the images seen."""
    half_life = jnp.minimum(half_life, ramp * images_seen) if ramp else half_life
    return -jnp.expm1(-jnp.log(2) * images_per_step / jnp.maximum(half_life, 1e-8))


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
            found = modules.apply_training(network, average.variables, key, *inputs)
        return found.stats["batch_stats"]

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

"""Precision and recall as Kynkäänniemi et al. (2019) define them, shared among the devices.

A set of features stands for the union of balls that reach from each to its third nearest
neighbour. Precision is the share of fakes inside the real balls; recall is the reverse.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan import interruption
from jaxgan.devices import Devices

NEIGHBOURS = 3
_BLOCK_ROWS = 1024


def squared_radii(features: np.ndarray, devices: Devices) -> np.ndarray:
    origin = features.mean(axis=0)
    rank = min(NEIGHBOURS, len(features) - 1)
    centres = devices.replicate(features - origin)
    return _by_blocks(lambda rows: _reach(rows, centres, rank), features - origin, devices)


def share_covered(
    features: np.ndarray, centres: np.ndarray, radii: np.ndarray, devices: Devices
) -> float:
    """The share of `features` within a ball; `radii` are the `squared_radii` of `centres`."""
    origin = centres.mean(axis=0)
    balls = devices.replicate((centres - origin, radii))
    return float(_by_blocks(lambda rows: _inside(rows, *balls), features - origin, devices).mean())


def _by_blocks(
    per_row: Callable[[jax.Array], jax.Array], rows: np.ndarray, devices: Devices
) -> np.ndarray:
    size = devices.round_up(min(_BLOCK_ROWS, len(rows)))
    results = []
    for start in range(0, len(rows), size):
        interruption.check()
        block = rows[start : start + size]
        padded = np.pad(block, ((0, size - len(block)), (0, 0)))
        results.append(devices.fetch(per_row(devices.scatter(padded)))[: len(block)])
    return np.concatenate(results)


@functools.partial(jax.jit, static_argnames="rank")
def _reach(rows: jax.Array, centres: jax.Array, rank: int) -> jax.Array:
    distances = _squared_distances(rows, centres)
    # Strike out the row itself and its nearer neighbours. `top_k` would gather all the rows.
    for _ in range(rank):
        nearest = jnp.arange(len(centres)) == distances.argmin(axis=1, keepdims=True)
        distances = jnp.where(nearest, jnp.inf, distances)
    return distances.min(axis=1)


@jax.jit
def _inside(rows: jax.Array, centres: jax.Array, radii: jax.Array) -> jax.Array:
    return (_squared_distances(rows, centres) <= radii).any(axis=1)


def _squared_distances(rows: jax.Array, centres: jax.Array) -> jax.Array:
    """Loses digits far from the origin, which is why the callers move the features there."""
    products = jnp.matmul(rows, centres.T, precision="highest")
    lengths = jnp.square(rows).sum(axis=1, keepdims=True) + jnp.square(centres).sum(axis=1)
    return jnp.maximum(lengths - 2 * products, 0)

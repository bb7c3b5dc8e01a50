"""Precision and recall (Kynkäänniemi et al., 2019), and density and coverage (Naeem et al., 2020).

A set of features stands for the balls that reach from each to one of its nearest neighbours.
Precision is the share of fakes inside the real balls, and recall is the reverse. Density counts
the real balls around a fake, and coverage is the share of real balls that hold one.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan import interruption
from jaxgan.devices import Devices

NEIGHBOURS = 3
DENSITY_NEIGHBOURS = 5
_BLOCK_ROWS = 1024


def squared_radii(
    features: np.ndarray, devices: Devices, neighbours: int = NEIGHBOURS
) -> np.ndarray:
    origin = features.mean(axis=0)
    rank = min(neighbours, len(features) - 1)
    centres = devices.replicate(features - origin)
    return _by_blocks(lambda rows: _reach(rows, centres, rank), features - origin, devices)


def share_covered(
    features: np.ndarray, centres: np.ndarray, radii: np.ndarray, devices: Devices
) -> float:
    """The share of `features` within a ball; `radii` are the `squared_radii` of `centres`."""
    return float(np.mean(_balls_around(features, centres, radii, devices) > 0))


def density_and_coverage(
    fake: np.ndarray, real: np.ndarray, radii: np.ndarray, devices: Devices
) -> tuple[float, float]:
    """`radii` are the `squared_radii` of `real`, for `DENSITY_NEIGHBOURS`."""
    density = _balls_around(fake, real, radii, devices).mean() / min(
        DENSITY_NEIGHBOURS, len(real) - 1
    )
    origin = real.mean(axis=0)
    fakes = devices.replicate(fake - origin)
    nearest = _by_blocks(lambda rows: _reach(rows, fakes, 0), real - origin, devices)
    return float(density), float(np.mean(nearest <= radii))


def _balls_around(
    features: np.ndarray, centres: np.ndarray, radii: np.ndarray, devices: Devices
) -> np.ndarray:
    origin = centres.mean(axis=0)
    balls = devices.replicate((centres - origin, radii))
    return _by_blocks(lambda rows: _inside(rows, *balls), features - origin, devices)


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
    return (_squared_distances(rows, centres) <= radii).sum(axis=1)


def _squared_distances(rows: jax.Array, centres: jax.Array) -> jax.Array:
    """Loses digits far from the origin, which is why the callers move the features there."""
    products = jnp.matmul(rows, centres.T, precision="highest")
    lengths = jnp.square(rows).sum(axis=1, keepdims=True) + jnp.square(centres).sum(axis=1)
    return jnp.maximum(lengths - 2 * products, 0)

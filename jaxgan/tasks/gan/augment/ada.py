"""The pipeline of adaptive discriminator augmentation, or ADA (Karras et al., 2020).

Each operation is drawn for each image apart. One that is not chosen gets the amount zero, which is
the identity, so every image takes the same path and shapes stay static.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxgan.tasks.gan.augment.alpha import recoloured
from jaxgan.tasks.gan.augment.warping import warp


class _Draws:
    """Random amounts for each image, which are zero where an operation is not chosen."""

    def __init__(self, key: jax.Array, rows: int) -> None:
        # All at once, since each separate draw adds to the time that compiling takes.
        drawn = jax.random.uniform(key, (32, rows), minval=1e-7)
        self._uniform = iter(drawn)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> jax.Array:
        return low + (high - low) * next(self._uniform)

    def normal(self, deviation: float) -> jax.Array:
        return deviation * jnp.sqrt(2) * jax.lax.erf_inv(self.uniform(-1, 1))

    def integer(self, count: int) -> jax.Array:
        return jnp.floor(self.uniform(0, count))

    def chosen(self, chance: jax.Array) -> jax.Array:
        return self.uniform() < chance


def augment(
    images: jax.Array,
    key: jax.Array,
    kinds: Sequence[str],
    strength: jax.Array,
    colour_share: float = 1.0,
) -> jax.Array:
    """Applies each operation of `kinds` with probability `strength`, times `colour_share`."""
    draws, (height, width) = _Draws(key, len(images)), images.shape[1:3]
    factors = _blit(draws, strength, width, height) if "blit" in kinds else []
    factors += _geometry(draws, strength, width, height) if "geometry" in kinds else []
    if factors:
        product = functools.partial(jnp.matmul, precision="highest")
        matrices = functools.reduce(product, factors)
        # The warp is the costly part, and many runs spend long at a strength of zero.
        images = jax.lax.cond(strength > 0, warp, lambda images, _: images, images, matrices)
    if "colour" in kinds:
        images = recoloured(images, functools.partial(_colour, draws, strength * colour_share))
    return _cutout(draws, strength, images) if "cutout" in kinds else images


def _blit(draws: _Draws, chance: jax.Array, width: int, height: int) -> list[jax.Array]:
    """A mirror, quarter turns and a shift by whole pixels."""
    mirrored = draws.chosen(chance) * draws.integer(2)
    turns = draws.chosen(chance) * draws.integer(4)
    shifts = draws.chosen(chance)
    x, y = (shifts * jnp.round(side * draws.uniform(-0.125, 0.125)) for side in (width, height))
    return [_matrix(xx=1 - 2 * mirrored), _rotation(turns * jnp.pi / 2), _matrix(x=-x, y=-y)]


def _geometry(draws: _Draws, chance: jax.Array, width: int, height: int) -> list[jax.Array]:
    """A zoom, a stretch between two rotations, and a shift by any amount."""
    zoom, stretch = (2 ** (draws.chosen(chance) * draws.normal(0.2)) for _ in range(2))
    either = 1 - jnp.sqrt(jnp.maximum(1 - chance, 0))  # So that one or both turn with `chance`.
    before, after = (draws.chosen(either) * draws.uniform(-jnp.pi, jnp.pi) for _ in range(2))
    shifts = draws.chosen(chance)
    x, y = (shifts * side * draws.normal(0.125) for side in (width, height))
    return [
        _matrix(xx=1 / zoom, yy=1 / zoom),
        _rotation(before),
        _matrix(xx=1 / stretch, yy=stretch),
        _rotation(after),
        _matrix(x=-x, y=-y),
    ]


def _colour(draws: _Draws, chance: jax.Array, v: jax.Array, alpha: jax.Array) -> jax.Array:
    def amount(drawn: jax.Array) -> jax.Array:
        return (draws.chosen(chance) * drawn)[:, None, None, None]

    brightness, contrast = amount(draws.normal(0.2)), 2 ** amount(draws.normal(0.5))
    luma_sign = 1 - 2 * amount(draws.integer(2))
    hue, saturation = amount(draws.uniform(-jnp.pi, jnp.pi)), 2 ** amount(draws.normal(1.0))

    v = contrast * (v + brightness * alpha)
    grey = v.mean(axis=-1, keepdims=True)
    # Hue turns a colour about the grey axis. With one channel, both of these parts are zero.
    chroma, across = v - grey, (jnp.roll(v, 1, axis=-1) - jnp.roll(v, -1, axis=-1)) / jnp.sqrt(3)
    return luma_sign * grey + saturation * (jnp.cos(hue) * chroma + jnp.sin(hue) * across)


def _cutout(draws: _Draws, chance: jax.Array, images: jax.Array) -> jax.Array:
    rows, columns = (
        jnp.abs((jnp.arange(side) + 0.5) / side - draws.uniform()[:, None]) < 0.25
        for side in images.shape[1:3]
    )
    inside = draws.chosen(chance)[:, None, None] & rows[:, :, None] & columns[:, None]
    return jnp.where(inside[..., None], 0, images)


def _rotation(angle: jax.Array) -> jax.Array:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return _matrix(xx=cos, xy=-sin, yx=sin, yy=cos)


def _matrix(**entries: jax.Array) -> jax.Array:
    """[N, 3, 3]: the identity, but for the entries given."""
    identity = {"xx": 1.0, "xy": 0.0, "x": 0.0, "yx": 0.0, "yy": 1.0, "y": 0.0}
    values = jnp.broadcast_arrays(*(identity | entries).values(), 0.0, 0.0, 1.0)
    return jnp.stack(values, axis=-1).reshape(-1, 3, 3)

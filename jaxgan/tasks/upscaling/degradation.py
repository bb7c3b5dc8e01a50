"""Making an upscaler's inputs from its targets, on the devices and with static shapes.

Each picture draws its own damage. Pixels are HWC, from 0 to 1.
"""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.tasks.upscaling import filters, jpeg

Range = tuple[float, float]

_QUALITY = 30, 95
_WIDEST_KERNEL = 21


class _Round(NamedTuple):
    blur_chance: float
    deviation: Range
    noise: Range  # Its deviation, in 255ths.
    shot_noise: Range
    resize_chances: tuple[float, ...] = ()  # Of up, down and neither.
    zoom: Range = (1, 1)


_FIRST = _Round(1.0, (0.2, 3), (1, 30), (0.05, 3), (0.2, 0.7, 0.1), (0.15, 1.5))
_SECOND = _Round(0.8, (0.2, 1.5), (1, 25), (0.05, 2.5), (0.3, 0.4, 0.3), (0.3, 1.2))
_MILD = _Round(0.3, (0.2, 0.8), (0, 5), (0, 0.4))


class _Draws:
    """Random numbers for one picture. Each call takes a key of its own."""

    def __init__(self, key: jax.Array) -> None:
        self._keys = (jax.random.fold_in(key, number) for number in itertools.count())
        # One array, because each call to the generator takes long to compile.
        self._numbers = iter(jax.random.uniform(next(self._keys), (64,)))

    def between(self, low: Any, high: Any) -> jax.Array:
        return low + (high - low) * next(self._numbers)

    def chance(self, share: Any) -> jax.Array:
        return next(self._numbers) < share

    def choice(self, *shares: float) -> jax.Array:
        return jnp.sum(next(self._numbers) * sum(shares) >= np.cumsum(shares)[:-1])

    def normal(self, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.normal(next(self._keys), (math.prod(shape),)).reshape(shape)


def degraded(picture: jax.Array, key: jax.Array, kind: str, scale: int) -> jax.Array:
    """Smaller by `scale`, and rounded to 8 bits."""
    size, draws = (picture.shape[0] // scale, picture.shape[1] // scale), _Draws(key)
    if kind == "severe":
        picture = _two_rounds(picture, size, draws)
    else:
        picture = filters.bicubic(picture, *size)
    if kind == "mild":
        picture = _noisy(_blurred(picture, _MILD, 7, draws), _MILD, draws)
        picture = jpeg.compressed(picture, draws.between(*_QUALITY))
    return jnp.round(255 * picture.clip(0, 1)) / 255


def _two_rounds(picture: jax.Array, size: tuple[int, int], draws: _Draws) -> jax.Array:
    """Real-ESRGAN's: blur, resize, noise and JPEG, twice, and then the ringing of a sinc."""
    zoom: Any = len(picture) / size[0]
    for damage, usual in ((_FIRST, zoom), (_SECOND, 1)):
        if damage is _SECOND:
            picture = jpeg.compressed(picture, draws.between(*_QUALITY))
        picture = _blurred(picture, damage, _WIDEST_KERNEL, draws)
        least, most = damage.zoom
        way = draws.choice(*damage.resize_chances)
        factor = draws.between(1, jnp.select([way == 0, way == 1], [most, least], 1))
        canvas = [math.ceil(side * usual * most) for side in size]
        picture = filters.zoomed(picture, size, zoom, usual * factor, canvas, draws.choice(1, 1, 1))
        picture, zoom = _noisy(picture, damage, draws), usual * factor
    early, quality = draws.chance(0.5), draws.between(*_QUALITY)
    picture = jnp.where(early, jpeg.compressed(picture, quality), picture)
    picture = filters.zoomed(picture, size, zoom, 1, size, draws.choice(1, 1, 1))
    y, x, inside, _ = _window(_WIDEST_KERNEL, draws)
    ringing = _sinc(np.hypot(y, x), draws.between(np.pi / 3, np.pi)) * inside
    picture = _filtered(picture, ringing, draws.chance(0.8))
    return jnp.where(early, picture, jpeg.compressed(picture, quality))


def _blurred(picture: jax.Array, damage: _Round, widest: int, draws: _Draws) -> jax.Array:
    y, x, inside, size = _window(widest, draws)
    shape = draws.choice(0.7, 0.15, 0.15)  # A Gaussian, a generalised one, or a plateau.
    along, across = (draws.between(*damage.deviation) for _ in range(2))
    across = jnp.where(draws.chance(jnp.where(shape == 0, 0.45 / 0.7, 0.8)), along, across)
    angle = draws.between(-np.pi, np.pi)
    sine, cosine = jnp.sin(angle), jnp.cos(angle)
    squared = ((x * cosine + y * sine) / along) ** 2 + ((y * cosine - x * sine) / across) ** 2
    power = draws.between(1, jnp.where(draws.chance(0.5), 0.5, 4))
    plateau = 1 / (1 + squared ** draws.between(1, 1 + draws.chance(0.5)))
    bell = jnp.exp(-(squared ** jnp.where(shape == 0, 1, power)) / 2)
    cutoff = draws.between(np.pi / jnp.where(size < 13, 3, 5), np.pi)
    rings = draws.chance(0.1 * (damage is not _MILD))
    kernel = jnp.select([rings, shape == 2], [_sinc(np.hypot(y, x), cutoff), plateau], bell)
    return _filtered(picture, kernel * inside, draws.chance(damage.blur_chance))


def _window(widest: int, draws: _Draws) -> tuple[np.ndarray, np.ndarray, jax.Array, jax.Array]:
    """A kernel's coordinates, and a mask and its side, for an odd size from 7 up."""
    y, x = np.indices((widest, widest)) - widest // 2
    reach = jnp.floor(draws.between(3, widest // 2 + 1))
    return y, x, reach >= np.maximum(abs(y), abs(x)), 2 * reach + 1


def _filtered(picture: jax.Array, kernel: jax.Array, applies: jax.Array) -> jax.Array:
    return jnp.where(applies, filters.convolved(picture, kernel / kernel.sum()), picture)


def _sinc(distance: np.ndarray, cutoff: jax.Array) -> jax.Array:
    """J1(r) / r, up to a factor, as the mean of the waves across a disc."""
    angles = (np.arange(32) + 0.5) * np.pi / 32
    waves = jnp.cos(cutoff * distance[..., None] * np.cos(angles))
    return jnp.sum(waves * np.square(np.sin(angles)), axis=-1)


def _noisy(picture: jax.Array, damage: _Round, draws: _Draws) -> jax.Array:
    """Shot noise is drawn as a normal with the variance of a Poisson of 256 levels."""
    noise, picture = draws.normal(picture.shape), picture.clip(0, 1)
    is_grey = draws.chance(0.4)
    light = jnp.where(is_grey, picture.mean(axis=-1, keepdims=True), picture)
    shot = draws.between(*damage.shot_noise) * jnp.sqrt(light / 256)
    deviation = jnp.where(draws.chance(0.5), draws.between(*damage.noise) / 255, shot)
    return jnp.clip(picture + deviation * jnp.where(is_grey, noise[..., :1], noise), 0, 1)

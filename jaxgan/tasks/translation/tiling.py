"""Running a generator over a picture of any size, in bounded memory and without seams.

A tile is computed with the generator's halo around it, which is then dropped. Every tile is
normalised by the moments of the whole picture, so the result is what one pass would give.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.devices import Devices, Tree
from jaxgan.models.translation.norm import PICTURE
from jaxgan.tasks import modules
from jaxgan.tasks.base import Weights
from jaxgan.tasks.translation.fakes import as_floats
from jaxgan.tasks.translation.networks import stride_of

_USUAL_HALO = 64  # Of a generator that states none.
_MEASURED_SIDE = 768  # A longer side lends the moments only so many of its lines.
_LEAST_SIDE = 8  # A generator may reflect its smallest map, which then needs two pixels.


class _Span(NamedTuple):
    """Along one axis: what is computed, and the part of that which is kept."""

    window: slice
    kept: slice


@dataclasses.dataclass(frozen=True, eq=False)
class Translator:
    """A generator outside training. Each device gets one picture or tile at a time."""

    generator: nn.Module
    devices: Devices
    scale: int = 1

    def apply(self, weights: Weights, pixels: jax.Array, **options: Tree) -> Tree:
        """From unsigned pixels to floats. Any noise is the same for each call."""
        rngs = modules.streams(jax.random.key(0))
        return self.generator.apply(weights, as_floats(pixels), False, rngs=rngs, **options)

    def translate(
        self, weights: Weights, pictures: Iterable[np.ndarray], tile: int
    ) -> Iterator[np.ndarray]:
        """HWC pictures of any sizes and depths. Every host must call it with the same ones."""
        stride, halo = stride_of(self.generator), getattr(self.generator, "halo", _USUAL_HALO)
        tile, halo = (stride * math.ceil(each / stride) for each in (tile, halo))
        for (shape, _), alike in itertools.groupby(pictures, key=lambda x: (x.shape, x.dtype)):
            sides = [stride * math.ceil(max(side, _LEAST_SIDE) / stride) for side in shape[:2]]
            margins = [(0, side - own) for side, own in zip(sides, shape, strict=False)]
            padded = (np.pad(each, [*margins, (0, 0)], "symmetric") for each in alike)
            spans = [_spans(side, tile, halo) for side in sides]
            if len(spans[0]) == len(spans[1]) == 1:
                results = self._each(weights, padded)
            else:
                results = (self._in_tiles(weights, each, spans) for each in padded)
            yield from (each[: shape[0] * self.scale, : shape[1] * self.scale] for each in results)

    @functools.partial(jax.jit, static_argnums=0)
    def to_pixels(self, weights: Weights, pixels: jax.Array) -> jax.Array:
        images = self.apply(weights, self.devices.shard_batch(pixels)).astype(jnp.float32)
        white = np.iinfo(pixels.dtype).max
        levels = jnp.round((images + 1) * (white / 2)).clip(0, white)
        return self.devices.shard_batch(levels.astype(pixels.dtype))

    def _each(self, weights: Weights, pictures: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """They have one size. Every batch has as many rows, so no result depends on its batch."""
        count = self.devices.count
        while some := list(itertools.islice(pictures, count)):
            batch = self.devices.scatter(np.stack(some + some[:1] * (count - len(some))))
            yield from self.devices.fetch(self.to_pixels(weights, batch))[: len(some)]

    def _in_tiles(
        self, weights: Weights, picture: np.ndarray, spans: list[list[_Span]]
    ) -> np.ndarray:
        lines = (_sample_of(side, stride_of(self.generator)) for side in picture.shape[:2])
        measured = self.devices.replicate(picture[np.ix_(*lines)][None])
        weights = weights | {PICTURE: self._moments(weights, measured)}
        tiles = list(itertools.product(*spans))
        windows = (picture[rows.window, columns.window] for rows, columns in tiles)
        result = np.empty(0, np.uint8)
        for tile, found in zip(tiles, self._each(weights, windows), strict=True):
            if not result.size:
                sides = (side * self.scale for side in picture.shape[:2])
                result = np.empty((*sides, found.shape[-1]), found.dtype)
            window, kept = (
                tuple(slice(each.start * self.scale, each.stop * self.scale) for each in both)
                for both in zip(*tile, strict=True)
            )
            result[window][kept] = found[kept]
        return result

    @functools.partial(jax.jit, static_argnums=0)
    def _moments(self, weights: Weights, pixels: jax.Array) -> Tree:
        sown = self.apply(weights, pixels, mutable=[modules.INTERMEDIATES])[1]
        return self.devices.constrain_replicated(sown.get(modules.INTERMEDIATES, {}))


def _spans(side: int, tile: int, halo: int) -> list[_Span]:
    """All windows have one length. Those at the ends stop where the picture does."""
    if side <= (length := tile + 2 * halo):
        return [_Span(slice(0, side), slice(0, side))]
    spans = []
    for first in range(0, side, tile):
        start = min(max(first - halo, 0), side - length)
        spans.append(
            _Span(slice(start, start + length), slice(first - start, first - start + tile))
        )
    return spans


def _sample_of(side: int, stride: int) -> np.ndarray:
    """All lines of a short side; of a long one, three stretches from its thirds."""
    length = stride * math.ceil(_MEASURED_SIDE / 3 / stride)
    if side <= 3 * length:
        return np.arange(side)
    starts = (np.array([1, 3, 5]) * side // 6 - length // 2) // stride * stride
    return (starts[:, None] + np.arange(length)).ravel()

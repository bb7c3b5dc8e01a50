"""A sliced Wasserstein distance between image patches at several scales. It needs no weights.

After Karras et al. (2018): patches of a Laplacian pyramid are projected on random directions.
Here each projection is counted into a histogram rather than kept and sorted, so memory is fixed.
"""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.data.images.boxes import Size
from jaxgan.devices import Devices, Tree
from jaxgan.metrics.generative.measure import Arrays, Encoder

_PATCH_SIDE = 7
_PATCHES = 32  # For each image and scale.
_DIRECTIONS = 64
_BINS = 1024

# Bins are evenly spaced in asinh(x / _FINE): narrow near 0, where most projections of fine
# detail fall, and yet reaching past the largest possible, 2 * sqrt(7 * 7 * 3).
_FINE = 0.01
_BIN_STEP = 2 * float(np.arcsinh(25 / _FINE)) / (_BINS - 1)
_CENTRES = _FINE * np.sinh((np.arange(_BINS) - _BINS // 2) * _BIN_STEP)


class SlicedWasserstein:
    goal = "eval/swd"

    def __init__(self, size: Size, channels: int, seed: int, devices: Devices) -> None:
        height, width = size
        self._sizes = [size]
        while min(height := height // 2, width := width // 2) >= _PATCH_SIDE:
            self._sizes.append((height, width))
        rng = np.random.default_rng(seed)
        slices = [_draw_slices(rng, each, channels) for each in self._sizes]
        self.encoder = Encoder(self._encode, slices, devices)
        self.identity = {"features": "swd", "seed": seed}

    def _encode(self, slices: Tree, images: jax.Array) -> dict[str, jax.Array]:
        projections = []
        values = images / 127.5 - 1
        if images.shape[-1] == 4:  # A colour counts only as far as it shows.
            values = values.at[..., :3].multiply(images[..., 3:] / 255)
        bands = _laplacian_pyramid(values, self._sizes)
        for band, (pixels, directions) in zip(bands, slices, strict=True):
            patches = band.reshape(len(band), -1, band.shape[-1])[:, pixels]
            projections.append(patches.reshape(len(band), _PATCHES, -1) @ directions)
        return {"bins": bin_of(jnp.concatenate(projections, axis=-1))}

    def summarise(self, encoded: Iterable[Arrays], count: int) -> Arrays:
        slices = len(self._sizes) * _DIRECTIONS
        counts = np.zeros(slices * _BINS, np.int64)
        for batch in encoded:
            cells = batch["bins"] + np.arange(slices) * _BINS
            counts += np.bincount(cells.ravel(), minlength=counts.size)
        return {"histograms": counts.reshape(-1, _DIRECTIONS, _BINS) / (count * _PATCHES)}

    def against(self, real: Arrays) -> Callable[[Arrays], dict[str, float]]:
        # In units of the real projections' deviation, fine scales weigh as much as coarse ones.
        variances = real["histograms"] @ _CENTRES**2 - (real["histograms"] @ _CENTRES) ** 2
        units = np.sqrt(np.maximum(variances.mean(axis=1), _FINE**2))

        def score(fake: Arrays) -> dict[str, float]:
            by_scale = wasserstein(real["histograms"], fake["histograms"]).mean(axis=1) / units
            names = [self.goal, *(f"{self.goal}_{max(size)}px" for size in self._sizes)]
            return dict(zip(names, [float(by_scale.mean()), *by_scale.tolist()], strict=True))

        return score


def bin_of(projections: jax.Array) -> jax.Array:
    steps = jnp.round(jnp.arcsinh(projections / _FINE) / _BIN_STEP)
    return jnp.clip(steps + _BINS // 2, 0, _BINS - 1).astype(jnp.uint16)


def wasserstein(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area between the distribution functions of histograms whose last axis sums to 1."""
    return np.abs(np.cumsum(first - second, axis=-1))[..., :-1] @ np.diff(_CENTRES)


def _draw_slices(
    rng: np.random.Generator, size: Size, channels: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pixel numbers of each patch, the same in every image, and unit directions as columns."""
    side = min(_PATCH_SIDE, *size)
    top, left = (rng.integers(each - side + 1, size=(_PATCHES, 1, 1)) for each in size)
    pixels = (top + np.arange(side)[:, None]) * size[1] + left + np.arange(side)
    directions = rng.normal(size=(side * side * channels, _DIRECTIONS))
    directions /= np.linalg.norm(directions, axis=0)
    return pixels.reshape(_PATCHES, -1).astype(np.int32), directions.astype(np.float32)


def _laplacian_pyramid(images: jax.Array, sizes: list[Size]) -> list[jax.Array]:
    """The detail that each size adds to the next, and lastly the smallest image itself."""
    bands = []
    for size in sizes[1:]:
        smaller = jax.image.resize(images, (len(images), *size, images.shape[-1]), "linear")
        bands.append(images - jax.image.resize(smaller, images.shape, "linear"))
        images = smaller
    return [*bands, images]

"""3x3 convolutions with fewer multiplications, by Winograd's method (Lavin and Gray, 2016).

Fixed sums of a tile's pixels are multiplied by fixed sums of the kernel's taps, and fixed sums of
those products are the outputs. The sums are cheap beside the products once a map is deep enough.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Scheme(NamedTuple):
    """The sums along one axis. Tiles overlap their neighbours by two pixels."""

    pixels: list[list[float]]
    taps: list[list[float]]
    products: list[list[float]]


# 16 products for each 2x2 cell, where the literal convolution takes 36.
CONVOLVE = Scheme(
    pixels=[[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
    taps=[[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
    products=[[1, 1, 1, 0], [0, 1, -1, -1]],
)
# With resampling, 9 suffice.
UPSAMPLE_AND_CONVOLVE = Scheme(
    pixels=[[1, -1, 0], [0, 1, 0], [0, -1, 1]],
    taps=[[1, 0, 0], [1, 1, 1], [0, 0, 1]],
    products=[[1, 1, 0], [0, 1, 1]],
)
CONVOLVE_AND_DOWNSAMPLE = Scheme(
    pixels=[[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]],
    taps=[[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    products=[[0.5, 0.5, 0.5]],
)


def apply(scheme: Scheme, x: jax.Array, kernel: jax.Array) -> jax.Array:
    n, height, width, channels = x.shape
    tile, side = len(scheme.pixels[0]), len(scheme.products)
    stride = tile - 2
    h, w = height // stride, width // stride
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    cells = padded.reshape(n, (height + 2) // stride, stride, -1, stride, channels)
    places = [divmod(offset, stride) for offset in range(tile)]
    tiles = jnp.stack([cells[:, i : i + h, a, j : j + w, b] for i, a in places for j, b in places])
    pixels = _sums(scheme.pixels, tiles.reshape(tile**2, -1, channels))
    taps = _sums(scheme.taps, kernel.reshape(9, channels, -1)).astype(x.dtype)
    y = _sums(scheme.products, pixels @ taps).reshape(side, side, n, h, w, -1)
    return y.transpose(2, 3, 0, 4, 1, 5).reshape(n, h * side, w * side, -1)


def _sums(along_one_axis: list[list[float]], stacked: jax.Array) -> jax.Array:
    matrix = np.kron(along_one_axis, along_one_axis).astype(stacked.dtype)
    return jnp.tensordot(matrix, stacked, axes=1)

"""3x3 convolutions with fewer multiplications, by Winograd's method (Lavin and Gray, 2016).

Fixed sums of a tile's pixels are multiplied by fixed sums of the kernel's taps, and fixed sums of
those products are the outputs. A tile of 4x4 pixels takes 36 products where the literal form takes
144, and 25 if the map is also resampled.

The backward passes are written out, because autodiff's own would transpose every large array.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.conv import tiles

# Where Toom-Cook evaluates its polynomials for each side of tile. Since the points are symmetric,
# resampling makes the product at -1 vanish.
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2)}
# Transforming the kernel costs about as much as this many tiles do.
_KERNEL_COST = 64
_USUAL_BATCH = 16  # Stands in for the batch size that an export leaves open.


class _Scheme(NamedTuple):
    """The sums along one axis, as matrices. Tiles overlap in the input or else in the output."""

    pixels: np.ndarray
    taps: np.ndarray
    products: np.ndarray
    inputs_overlap: bool = True

    @property
    def side_in(self) -> int:
        return self.pixels.shape[1] - 2 * self.inputs_overlap

    @property
    def side_out(self) -> int:
        return len(self.products) - 2 * (not self.inputs_overlap)


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _apply(_cheapest(_plain, x), x, kernel)


def upsample_and_convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _apply(_cheapest(_upsampling, x), x, kernel)


def convolve_and_downsample(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _apply(_cheapest(_downsampling, x), x, kernel)


def _plain(side: int) -> _Scheme:
    def powers(count: int) -> np.ndarray:
        at_infinity = np.eye(count)[-1:]
        return np.vstack([np.vander(_POINTS[side], count, increasing=True), at_infinity])

    return _Scheme(np.linalg.inv(powers(side + 2)).T.round(12), powers(3), powers(side).T)


def _upsampling(side: int) -> _Scheme:
    plain = _plain(side)
    repeat = np.eye(side // 2 + 2)[(np.arange(side + 2) + 1) // 2]
    pixels = plain.pixels @ repeat
    needed = pixels.round(9).any(axis=1)
    return _Scheme(pixels[needed], plain.taps[needed], plain.products[:, needed])


def _downsampling(side: int) -> _Scheme:
    """The transpose of upsampling, so that tiles overlap in the smaller map here too."""
    up = _upsampling(side)
    return _Scheme(up.products.T, up.taps[:, ::-1], up.pixels.T / 2, inputs_overlap=False)


def _cheapest(scheme_for: Callable[[int], _Scheme], x: jax.Array) -> _Scheme:
    n, height, width, _ = x.shape
    images = _USUAL_BATCH if jax.export.is_symbolic_dim(n) else n

    def cost(scheme: _Scheme) -> int:
        count = images * math.ceil(height / scheme.side_in) * math.ceil(width / scheme.side_in)
        return len(scheme.taps) ** 2 * (count + _KERNEL_COST)

    # The larger tile loses a digit to rounding, which 16 bits cannot spare.
    return min(map(scheme_for, _POINTS if jnp.finfo(x.dtype).bits > 16 else [2]), key=cost)


def _apply(scheme: _Scheme, x: jax.Array, kernel: jax.Array) -> jax.Array:
    _, height, width, channels = x.shape
    side_in, side_out, overlap = scheme.side_in, scheme.side_out, scheme.inputs_overlap
    padded = jnp.pad(x, ((0, 0), (0, -height % side_in), (0, -width % side_in), (0, 0)))
    cut = tiles.cut(padded, side_in, overlap)
    pixels = _transform(scheme.pixels, cut)
    taps = _transform(scheme.taps, kernel).astype(x.dtype)
    count = len(pixels) ** 2
    products = _multiply(pixels.reshape(count, -1, channels), taps.reshape(count, channels, -1))
    outputs = _transform(scheme.products, products.reshape(*pixels.shape[:-1], kernel.shape[-1]))
    y = tiles.join(outputs, side_out, not overlap)
    return y[:, : height * side_out // side_in, : width * side_out // side_in]


def _transform(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """Applies `matrix` along each of the first two axes."""
    flat = _sums(np.kron(matrix, matrix).astype(x.dtype), x.reshape(len(x) ** 2, -1))
    return flat.reshape(len(matrix), len(matrix), *x.shape[2:])


@jax.custom_vjp
def _sums(matrix: Any, x: jax.Array) -> jax.Array:
    return jnp.matmul(matrix, x)


_sums.defvjp(
    lambda matrix, x: (_sums(matrix, x), matrix),
    lambda matrix, gradient: (None, _sums(matrix.T, gradient)),
)


@jax.custom_vjp
def _multiply(pixels: jax.Array, taps: jax.Array) -> jax.Array:
    return pixels @ taps


def _multiply_backward(inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    pixels, taps = inputs
    of_pixels = jax.lax.dot_general(gradient, taps, (((2,), (2,)), ((0,), (0,))))
    return of_pixels, jax.lax.dot_general(pixels, gradient, (((1,), (1,)), ((0,), (0,))))


_multiply.defvjp(lambda *inputs: (_multiply(*inputs), inputs), _multiply_backward)

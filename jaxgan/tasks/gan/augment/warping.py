"""An affine warp without aliasing: it samples at twice the resolution (Karras et al., 2020).

Each 3x3 matrix maps (x, y, 1) of an output pixel, from the centre, to the input that it shows.
Outside an image lies its reflection, and beyond that zeros.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import ndimage
from jax.typing import ArrayLike

# The low-pass filter of the wavelet sym6, scaled to sum to one.
TAPS = np.array(
    [
        *(0.015404109327, 0.003490712084, -0.117990111148, -0.048311742586, 0.491055941927),
        *(0.787641141030, 0.337929421728, -0.072637522786, -0.021060292512, 0.044724901771),
        *(0.001767711864, -0.007800708325),
    ]
) / np.sqrt(2)


_MARGIN = 4  # Samples between the ends of a column and the part of it that is read.
_product = functools.partial(jnp.einsum, precision="high")


def warp(images: jax.Array, matrices: jax.Array) -> jax.Array:
    # A TPU gathers one value at a time.
    return jax.lax.platform_dependent(images, matrices, tpu=by_products, default=by_gather)


def by_gather(images: jax.Array, matrices: jax.Array) -> jax.Array:
    """The paper's warp, which samples bilinearly."""
    height, width = images.shape[1:3]
    planes = _on_both_axes(jnp.moveaxis(images, 3, 1), _doubling(height), _doubling(width))
    y, x = _grid(height), _grid(width)

    def sample(planes: jax.Array, matrix: jax.Array) -> jax.Array:
        indices = [
            _index(row[0] * x + row[1] * y[:, None] + row[2], side)
            for row, side in ((matrix[1], height), (matrix[0], width))
        ]
        return jax.vmap(lambda plane: ndimage.map_coordinates(plane, indices, order=1))(planes)

    sampled = jax.vmap(sample)(planes, matrices)
    return jnp.moveaxis(_on_both_axes(sampled, _halving(height), _halving(width)), 1, 3)


def by_products(images: jax.Array, matrices: jax.Array) -> jax.Array:
    """Nearly `by_gather`, as a pass along rows and one along columns (Catmull and Smith, 1980).

    Each line moves by an amount of its own. That is a turn of its Fourier coefficients, so all
    the lines of an image share their matrices.
    """
    height, width = images.shape[1:3]
    side = max(height, width)  # The output is the corner of a square, which can be transposed.
    corner = jnp.array([(side - width) / 2, (side - height) / 2, 1])

    def one(planes: jax.Array, matrix: jax.Array) -> jax.Array:
        # Columns may slide by at most a pixel for each pixel, or their window would be too short.
        transposed = abs(matrix[1, 0]) > abs(matrix[1, 1])
        linear = jnp.where(transposed, matrix[:2, 1::-1], matrix[:2, :2])
        sampled = _two_passes(planes, linear, (matrix[:2] * corner).sum(axis=1), _grid(side))
        return jnp.where(transposed, sampled.swapaxes(1, 2), sampled)

    sampled = jax.vmap(one)(jnp.moveaxis(images, 3, 1), matrices)
    halving = _halving(side)
    return jnp.moveaxis(_on_both_axes(sampled, halving[:height], halving[:width]), 1, 3)


def _two_passes(
    planes: jax.Array, linear: jax.Array, offset: jax.Array, grid: np.ndarray
) -> jax.Array:
    """Samples the doubled planes on a square grid. Output (x, y) is in the row y + slide * x."""
    (a, b), (d, e) = linear
    height, width = planes.shape[1:]
    slide, reach, steps = d / e, len(grid) // 2 + _MARGIN, np.arange(len(grid))
    t = grid[0] + np.arange(-reach, len(grid) + reach) / 2
    distances = _index(e * t + offset[1], height)[:, None] - np.arange(len(_doubling(height)))
    picked = _product("ti,ih->th", jnp.maximum(1 - abs(distances), 0), _doubling(height))
    rows = _product("th,chw->ctw", picked, planes)

    # A reflected row repeats, so one period of it serves for all.
    period, pace = 4 * (width - 1), a - b * slide
    analysis = _product("iw,ik->wk", _doubling(width)[width - 1 :][:period], _analysis(period))
    starts = _index(pace * grid[0] + b * t + offset[0], width) - (width - 1)
    rows = _synthesis(_product("ctw,wk->ctk", rows, analysis), starts, pace * steps, period)
    places = starts[:, None] + pace * steps + (width - 1)
    rows = jnp.where((places > -1) & (places < len(_doubling(width))), rows, 0)

    spectra = _product("ctx,tk->cxk", rows, _analysis(len(t)))
    return _synthesis(spectra, reach + 2 * slide * grid, steps, len(t)).swapaxes(1, 2)


def _analysis(period: int) -> jax.Array:
    """The matrix from one period of samples to the weights of its cosines and sines."""
    cycles = np.arange(period // 2 + 1)
    shares = np.where(2 * cycles % period, 2, 1) / period
    return jnp.concatenate([each * shares for each in _waves(jnp.arange(period), period)], axis=1)


def _synthesis(spectra: jax.Array, starts: jax.Array, steps: ArrayLike, period: int) -> jax.Array:
    """The values of each line at its own start plus each of the steps."""
    (even, odd), (cos, sin) = jnp.split(spectra, 2, axis=-1), _waves(starts, period)
    turned = jnp.concatenate([even * cos + odd * sin, odd * cos - even * sin], axis=-1)
    return _product("clk,sk->cls", turned, jnp.concatenate(_waves(steps, period), axis=1))


def _waves(places: ArrayLike, period: int) -> tuple[jax.Array, jax.Array]:
    turns = jnp.outer(places, jnp.arange(period // 2 + 1)) % period / period
    return jnp.cos(2 * jnp.pi * turns), jnp.sin(2 * jnp.pi * turns)


def _grid(side: int) -> np.ndarray:
    """The output's coordinates at twice the resolution, with a margin for the filter."""
    return (np.arange(2 * side + 12) - side - 5) / 2


def _index(coordinate: jax.Array, side: int) -> jax.Array:
    """The image's centre lies 1.5 * (side - 1) pixels into the padded one, which is doubled."""
    return 2 * coordinate + 3 * (side - 1)


def _on_both_axes(planes: jax.Array, rows: np.ndarray, columns: np.ndarray) -> jax.Array:
    """Padding and filtering are matrix products here, which suits the MXU."""
    return jnp.einsum("yh,nchw,xw->ncyx", rows, planes, columns, precision="highest")


@functools.cache
def _doubling(side: int) -> np.ndarray:
    """The matrix that reflects a line at both ends, as far as it goes, and upsamples it."""
    padded = np.pad(np.eye(side), ((side - 1, side - 1), (0, 0)), "reflect")
    stuffed = np.zeros((2 * len(padded) + 11, side))
    stuffed[6:-5:2] = padded
    return _correlate(stuffed, 2 * TAPS[::-1])


@functools.cache
def _halving(side: int) -> np.ndarray:
    return _correlate(np.eye(2 * side + 12)[1:-1], TAPS)[::2]


def _correlate(rows: np.ndarray, taps: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(rows, len(taps), axis=0)
    return (windows @ taps).astype(np.float32)

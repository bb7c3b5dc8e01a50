"""An affine warp without aliasing: it samples at twice the resolution (Karras et al., 2020)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import ndimage

# The low-pass filter of the wavelet sym6, scaled to sum to one.
TAPS = np.array(
    [
        *(0.015404109327, 0.003490712084, -0.117990111148, -0.048311742586, 0.491055941927),
        *(0.787641141030, 0.337929421728, -0.072637522786, -0.021060292512, 0.044724901771),
        *(0.001767711864, -0.007800708325),
    ]
) / np.sqrt(2)


def warp(images: jax.Array, matrices: jax.Array) -> jax.Array:
    """Each 3x3 matrix maps (x, y, 1) of an output pixel, from the centre, to the input it shows.

    Outside an image lies its reflection, and beyond that zeros.
    """
    height, width = images.shape[1:3]
    planes = _on_both_axes(jnp.moveaxis(images, 3, 1), _doubling(height), _doubling(width))
    y, x = ((np.arange(2 * side + 12) - side - 5) / 2 for side in (height, width))

    def sample(planes: jax.Array, matrix: jax.Array) -> jax.Array:
        # The image's centre lies 1.5 * (side - 1) pixels into the padded one, which is doubled.
        indices = [
            2 * (row[0] * x + row[1] * y[:, None] + row[2]) + 3 * (side - 1)
            for row, side in ((matrix[1], height), (matrix[0], width))
        ]
        return jax.vmap(lambda plane: ndimage.map_coordinates(plane, indices, order=1))(planes)

    sampled = jax.vmap(sample)(planes, matrices)
    return jnp.moveaxis(_on_both_axes(sampled, _halving(height), _halving(width)), 1, 3)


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

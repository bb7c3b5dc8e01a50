"""Resizing and blurring one HWC picture by products, since a TPU is slow to gather pixels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_SHARPEN_TAPS, _SHARPEN_DEVIATION = 51, 8.0


def separable(picture: jax.Array, rows: Any, columns: Any) -> jax.Array:
    """Each matrix has a row for each line of the result."""
    return jnp.einsum("yh,hwc,xw->yxc", rows, picture, columns, precision="highest")


def bicubic(picture: jax.Array, height: int, width: int) -> jax.Array:
    """MATLAB's resize, by which the field makes its inputs and its baseline."""
    return separable(picture, *map(_matlab_weights, picture.shape[:2], (height, width)))


def zoomed(
    picture: jax.Array, size: tuple[int, int], before: Any, after: Any, canvas: Any, method: Any
) -> jax.Array:
    """Resizes by a traced factor, with no antialiasing: by area (0), bilinear (1) or bicubic (2).

    A picture of `size` lies in the top left of `picture` at the zoom `before`. It is drawn at the
    zoom `after` into an array of the sides `canvas`, whose rest repeats the picture's edge.
    """

    def weights(side: int, length: int, new_length: int) -> jax.Array:
        step, end = before / after, side * before
        centres = jnp.minimum((jnp.arange(new_length) + 0.5) * step, end - step / 2)
        distance = abs(jnp.arange(length) + 0.5 - centres[:, None])
        area = jnp.clip((step + 1) / 2 - distance, 0, jnp.minimum(step, 1))
        choices = [area, jax.nn.relu(1 - distance), _cubic(distance, -0.75)]
        found = jnp.select([method == n for n in range(3)], choices) * (jnp.arange(length) < end)
        return found / found.sum(axis=1, keepdims=True)

    return separable(picture, *map(weights, size, picture.shape[:2], canvas))


def convolved(picture: jax.Array, kernel: jax.Array) -> jax.Array:
    """With a square kernel of odd size, and the picture's reflection around it."""
    (height, width, _), size = picture.shape, len(kernel)
    planes = jnp.pad(picture.transpose(2, 0, 1), [(0, 0), *[(size // 2,) * 2] * 2], "reflect")
    shifts = jnp.stack([planes[:, :, j : j + width] for j in range(size)])
    rows = jnp.tensordot(kernel, shifts, 1, precision="highest")
    first, *others = (rows[i, :, i : i + height] for i in range(size))
    return sum(others, first).transpose(1, 2, 0)


def sharpened(picture: jax.Array) -> jax.Array:
    """Real-ESRGAN's unsharp mask, for pixels from 0 to 1."""
    taps = np.exp(
        -0.5 * np.square((np.arange(_SHARPEN_TAPS) - _SHARPEN_TAPS // 2) / _SHARPEN_DEVIATION)
    )

    def weights(side: int) -> np.ndarray:
        pixels = np.pad(np.eye(side), ((len(taps) // 2,) * 2, (0, 0)), "reflect")
        return np.average([pixels[n : n + side] for n in range(len(taps))], 0, taps)

    blur = [*map(weights, picture.shape[:2])]
    detail = picture - separable(picture, *blur)
    mask = separable((abs(detail) > 10 / 255).astype(picture.dtype), *blur)
    return mask * jnp.clip(picture + detail / 2, 0, 1) + (1 - mask) * picture


def _matlab_weights(side: int, new_side: int) -> jax.Array:
    step = side / new_side
    stretch = max(step, 1)
    margin = int(2 * stretch) + 1
    centres = (np.arange(new_side) + 0.5) * step
    taps = _cubic(abs(np.arange(-margin, side + margin) + 0.5 - centres[:, None]) / stretch, -0.5)
    mirrored = np.pad(np.eye(side, dtype=np.float32), ((margin, margin), (0, 0)), "symmetric")
    return taps / taps.sum(axis=1, keepdims=True) @ mirrored


def _cubic(distance: Any, a: float) -> Any:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return near * (distance <= 1) + far * ((distance > 1) & (distance < 2))

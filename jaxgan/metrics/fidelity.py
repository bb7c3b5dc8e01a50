"""How near pictures are to those that they should equal: PSNR and SSIM (Wang et al., 2004)."""

import jax
import jax.numpy as jnp
import numpy as np

_PEAK = 255
_WINDOW = 11
_MOST_DECIBELS = 100  # Stands for an exact copy, so that a mean stays finite.


def psnr(images: jax.Array, targets: jax.Array) -> jax.Array:
    """In decibels, for each of some NHWC pictures with values from 0 to 255."""
    errors = jnp.square(images.astype(jnp.float32) - targets).mean(axis=(1, 2, 3))
    return jnp.minimum(10 * jnp.log10(_PEAK**2 / errors), _MOST_DECIBELS)


def ssim(images: jax.Array, targets: jax.Array) -> jax.Array:
    """For each picture, over its channels and wherever a Gaussian window of 11 pixels fits."""
    rows, columns = map(_windows, images.shape[1:3])

    def mean(x: jax.Array) -> jax.Array:
        return jnp.einsum("yh,nhwc,xw->nyxc", rows, x, columns, precision="highest")

    # Centred, so that the variances lose fewer digits.
    a, b = (each.astype(jnp.float32) - _PEAK / 2 for each in (images, targets))
    mean_a, mean_b = mean(a), mean(b)
    variances = mean(a * a + b * b) - mean_a**2 - mean_b**2
    covariance = mean(a * b) - mean_a * mean_b
    mean_a, mean_b = mean_a + _PEAK / 2, mean_b + _PEAK / 2
    dim, flat = (0.01 * _PEAK) ** 2, (0.03 * _PEAK) ** 2
    brightness = (2 * mean_a * mean_b + dim) / (mean_a**2 + mean_b**2 + dim)
    return (brightness * (2 * covariance + flat) / (variances + flat)).mean(axis=(1, 2, 3))


def _windows(side: int) -> np.ndarray:
    """A row of weights for each place of the window along a side."""
    length = min(_WINDOW, side)
    taps = np.exp(-np.square(np.arange(length) - (length - 1) / 2) / (2 * 1.5**2))
    places = np.arange(side - length + 1)
    return np.stack([np.pad(taps / taps.sum(), (n, side - length - n)) for n in places]).astype(
        np.float32
    )

"""Convolutions without padding, for a map that has been given a margin of its own."""

import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.conv.convolutions import IMAGE_CHANNELS, native


def convolve_unpadded(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    size, _, inputs, outputs = kernel.shape
    if form == "products" and size == 3:
        return folding.convolve(x, kernel, form)[:, 1:-1, 1:-1]
    if form != "products" or min(inputs, outputs) > IMAGE_CHANNELS:
        return native(x, kernel, ((0, 0), (0, 0)))
    # An image's few channels leave a CPU's vectors empty, so each row's taps become channels.
    width = x.shape[2] - size + 1
    if inputs <= IMAGE_CHANNELS:
        shifts = jnp.concatenate([x[:, :, j : j + width] for j in range(size)], axis=-1)
        return native(shifts, kernel.reshape(size, 1, -1, outputs), ((0, 0), (0, 0)))
    taps = native(x, kernel.swapaxes(1, 2).reshape(size, 1, inputs, -1), ((0, 0), (0, 0)))
    first, *others = (
        taps[:, :, j : j + width, j * outputs : (j + 1) * outputs] for j in range(size)
    )
    return sum(others, first)

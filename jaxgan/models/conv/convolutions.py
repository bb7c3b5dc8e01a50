"""One NHWC convolution, rewritten for the shapes on which a device's own is slow."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Padding = tuple[tuple[int, int], tuple[int, int]]
Convolution = Callable[[jax.Array, jax.Array, Padding], jax.Array]

IMAGE_CHANNELS = 4  # At most.


def native(
    x: jax.Array,
    kernel: jax.Array,
    padding: Padding,
    strides: tuple[int, int] = (1, 1),
    **options: Any,
) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, kernel.astype(x.dtype), strides, padding, dimension_numbers=layout, **options
    )


def for_old_tpus(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    """TPU v2 and v3 make a pass for each tap, however thin, so thin taps are joined."""
    size, _, inputs, outputs = kernel.shape
    if size > 1 and inputs <= IMAGE_CHANNELS:
        return _shift_then_multiply(x, kernel, padding)
    if size > 1 and outputs <= IMAGE_CHANNELS:
        return _multiply_then_shift(x, kernel, padding)
    return native(x, kernel, padding)


def over_odd_cells(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3x3 kernel at every second pixel of a map with odd sides, as one product over patches."""
    n, height, width, channels = x.shape
    h, w = height // 2, width // 2
    cells = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0))).reshape(n, h + 1, 2, w + 1, 2, channels)
    places = [divmod(offset, 2) for offset in range(3)]
    shifts = [cells[:, i : i + h, a, j : j + w, b] for i, a in places for j, b in places]
    return jnp.concatenate(shifts, axis=-1) @ kernel.reshape(-1, kernel.shape[-1]).astype(x.dtype)


def by_groups(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A grouped 3x3 convolution as one product over patches for each group."""
    n, h, w, channels = x.shape
    depth = kernel.shape[2]
    groups = jnp.moveaxis(x.reshape(n, h, w, channels // depth, depth), 3, 0)
    padded = jnp.pad(groups, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)))
    shifts = [padded[:, :, i : i + h, j : j + w] for i in range(3) for j in range(3)]
    taps = kernel.reshape(9 * depth, len(groups), -1).astype(x.dtype)
    y = jnp.einsum("gnhwi,igo->nhwgo", jnp.concatenate(shifts, axis=-1), taps)
    return jax.lax.collapse(y, 3)


def _shift_then_multiply(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    """One product over patches, which suits a map that is thin."""
    size = len(kernel)
    padded = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    h, w = padded.shape[1] - size + 1, padded.shape[2] - size + 1
    shifts = [padded[:, i : i + h, j : j + w] for i in range(size) for j in range(size)]
    return jnp.concatenate(shifts, axis=-1) @ kernel.reshape(-1, kernel.shape[-1]).astype(x.dtype)


def _multiply_then_shift(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    size = len(kernel)
    taps = jnp.einsum("nhwc,ijco->ijonhw", x, kernel.astype(x.dtype))
    taps = jnp.pad(taps, ((0, 0),) * 4 + padding).astype(jnp.float32)
    h, w = taps.shape[4] - size + 1, taps.shape[5] - size + 1
    first, *others = (
        taps[i, j, ..., i : i + h, j : j + w] for i in range(size) for j in range(size)
    )
    return jnp.moveaxis(sum(others, first), 0, -1).astype(x.dtype)

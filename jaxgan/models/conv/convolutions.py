"""One NHWC convolution, rewritten for the shapes on which a device's own is slow."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Padding = tuple[tuple[int, int], tuple[int, int]]
Convolution = Callable[[jax.Array, jax.Array, Padding], jax.Array]

_IMAGE_CHANNELS = 4  # At most.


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
    if size > 1 and inputs <= _IMAGE_CHANNELS:
        return _shift_then_multiply(x, kernel, padding)
    if size > 1 and outputs <= _IMAGE_CHANNELS:
        return _multiply_then_shift(x, kernel, padding)
    return native(x, kernel, padding)


def for_cpu(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    _, height, width, channels = x.shape
    if len(kernel) == 1:
        return x @ kernel[0, 0].astype(x.dtype)
    if channels <= _IMAGE_CHANNELS or channels >= max(256, 2 * height * width):
        return _shift_then_multiply(x, kernel, padding)
    return _with_cpu_gradients(x, kernel.astype(x.dtype), padding)


def over_cells(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 4x4 kernel at every second pixel, which is a 2x2 kernel over cells of 2x2 pixels."""
    n, height, width, channels = x.shape
    h, w = height // 2 + 1, width // 2 + 1
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    cells = padded.reshape(n, h, 2, w, 2, channels).swapaxes(2, 3).reshape(n, h, w, 4 * channels)
    taps = kernel.reshape(2, 2, 2, 2, channels, -1).swapaxes(1, 2).reshape(2, 2, 4 * channels, -1)
    return _shift_then_multiply(cells, taps, ((0, 0), (0, 0)))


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
    """One product over patches, which suits a map that is thin, or small beside its kernel."""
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


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _with_cpu_gradients(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    return native(x, kernel, padding)


def _forward(x: jax.Array, kernel: jax.Array, padding: Padding) -> tuple[jax.Array, Any]:
    return _with_cpu_gradients(x, kernel, padding), (x, kernel)


def _backward(padding: Padding, inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    reach = len(kernel) - 1
    (top, bottom), (left, right) = padding
    opposite = (reach - top, reach - bottom), (reach - left, reach - right)
    of_x = for_cpu(gradient, kernel[::-1, ::-1].swapaxes(2, 3), opposite)
    if kernel[0, 0].size <= 512:
        (of_kernel,) = jax.linear_transpose(lambda k: native(x, k, padding), kernel)(gradient)
        return of_x, of_kernel

    # A tap shifts `x` down and the gradient across, so one product an image gives all the taps.
    padded, shifts = jnp.pad(x, ((0, 0), *padding, (0, 0))), range(reach + 1)
    down = jnp.stack([padded[:, i : i + gradient.shape[1]] for i in shifts], axis=3)
    across = [jnp.pad(gradient, ((0, 0), (0, 0), (j, reach - j), (0, 0))) for j in shifts]
    by_image = jnp.einsum("nhwic,nhwjo->nicjo", down, jnp.stack(across, axis=3))
    return of_x, by_image.sum(axis=0).swapaxes(1, 2)


_with_cpu_gradients.defvjp(_forward, _backward)

"""A 4x4 kernel at every second pixel on a CPU, and its transpose.

Each is the other's backward pass. Autodiff's own would dilate a map with zeros, which a CPU
multiplies. The transpose and the kernel's gradient see the larger map as cells of 2x2 pixels.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxgan.models.conv.convolutions import native

_MARGIN = ((0, 0), (1, 1), (1, 1), (0, 0))
_GROUPS = 8  # Cores and devices share a kernel's gradient by groups of images.


@jax.custom_vjp
def halve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return native(x, kernel, _MARGIN[1:3], strides=(2, 2))


@jax.custom_vjp
def double(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The transpose of `halve` with the same kernel: each pixel paints a 4x4 patch."""
    n, h, w, depth = x.shape
    channels = kernel.shape[2]
    taps = kernel.reshape(2, 2, 2, 2, channels, depth)[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4)
    # Padded beforehand: XLA's quick convolution takes no output that is larger than its input.
    padded = jax.lax.optimization_barrier(jnp.pad(x, _MARGIN))
    cells = native(padded, taps.reshape(2, 2, depth, -1), ((0, 0), (0, 0)))
    rows = cells.reshape(n, h + 1, w + 1, 2, 2 * channels).swapaxes(2, 3)
    rows = rows.reshape(n, 2 * h + 2, (2 * w + 2) * channels)[:, 1:-1, channels:-channels]
    return rows.reshape(n, 2 * h, 2 * w, channels)


def _halve_backward(inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    return double(gradient, kernel), _kernel_gradient(x, gradient).astype(kernel.dtype)


def _double_backward(inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    return halve(gradient, kernel), _kernel_gradient(gradient, x).astype(kernel.dtype)


halve.defvjp(lambda *inputs: (halve(*inputs), inputs), _halve_backward)
double.defvjp(lambda *inputs: (double(*inputs), inputs), _double_backward)


def _kernel_gradient(large: jax.Array, small: jax.Array) -> jax.Array:
    """The product of the large map's cells and four shifted copies of the small map."""
    n, h, w, depth = small.shape
    channels, groups = large.shape[-1], math.gcd(n, _GROUPS)
    large = jax.lax.optimization_barrier(large)  # XLA's fusion with a pad is not vectorised.
    cells = jnp.pad(large, _MARGIN).reshape(n, h + 1, 2, w + 1, 2 * channels).swapaxes(2, 3)
    shifts = [
        jnp.pad(small, ((0, 0), (i, 1 - i), (j, 1 - j), (0, 0))) for i in (0, 1) for j in (0, 1)
    ]
    by_group = jax.lax.dot_general(
        cells.reshape(groups, -1, 4 * channels),
        jnp.stack(shifts, axis=3).reshape(groups, -1, 4 * depth),
        (((1,), (1,)), ((0,), (0,))),
    )
    taps = by_group.sum(axis=0).reshape(2, 2, channels, 2, 2, depth)
    return taps.transpose(3, 0, 4, 1, 2, 5).reshape(4, 4, channels, depth)

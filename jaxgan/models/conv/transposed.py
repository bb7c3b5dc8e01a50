"""A convolution at every second pixel and its transpose, in the shapes that cuDNN has.

Each is the other's backward pass, to any order. Autodiff's own passes would dilate a map with
zeros, which XLA writes out for a GPU, and cuDNN then multiplies.
"""

import functools
from typing import Any

import jax

from jaxgan.models.conv.convolutions import native


def _strided(x: jax.Array, kernel: jax.Array, margin: int) -> jax.Array:
    return native(x, kernel, ((margin, margin),) * 2, strides=(2, 2))


stride = jax.custom_vjp(_strided, nondiff_argnums=(2,))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def spread(x: jax.Array, kernel: jax.Array, margin: int) -> jax.Array:
    """The transpose of `stride` with the same kernel: each pixel paints a patch."""
    n, h, w, _ = x.shape
    extra = len(kernel) - 2 - 2 * margin
    large = jax.ShapeDtypeStruct((n, 2 * h + extra, 2 * w + extra, kernel.shape[2]), x.dtype)
    return jax.linear_transpose(lambda large: _strided(large, kernel, margin), large)(x)[0]


def _stride_backward(margin: int, inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    return spread(gradient, kernel, margin), _kernel_gradient(x, gradient, kernel, margin)


def _spread_backward(margin: int, inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    return stride(gradient, kernel, margin), _kernel_gradient(gradient, x, kernel, margin)


stride.defvjp(lambda x, kernel, margin: (stride(x, kernel, margin), (x, kernel)), _stride_backward)
spread.defvjp(lambda x, kernel, margin: (spread(x, kernel, margin), (x, kernel)), _spread_backward)


def _kernel_gradient(large: jax.Array, small: jax.Array, like: jax.Array, margin: int) -> jax.Array:
    return jax.linear_transpose(lambda kernel: _strided(large, kernel, margin), like)(small)[0]

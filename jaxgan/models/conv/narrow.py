"""3x3 convolutions on a CPU, where a map has too few channels to fill its vectors."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.conv.convolutions import IMAGE_CHANNELS, native

_TAPS = [(i, j) for i in range(3) for j in range(3)]
_SAME = ((1, 1), (1, 1))
_VECTOR = 16  # The float32 values that AVX-512 holds at once.


@jax.custom_vjp
def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    if kernel.shape[-1] <= IMAGE_CHANNELS:
        return _to_image(x, kernel)
    if kernel.shape[-1] <= _VECTOR and x.shape[2] % 2 == 0:
        return _in_pairs(x, kernel)
    return native(x, kernel, _SAME)


def _backward(inputs: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    if x.shape[-1] <= IMAGE_CHANNELS:
        of_kernel = _gradient_from_image(x, gradient)
    elif gradient.shape[-1] <= IMAGE_CHANNELS:
        of_kernel = _transposed(_gradient_from_image(gradient, x))
    else:
        (of_kernel,) = jax.linear_transpose(lambda k: native(x, k, _SAME), kernel)(gradient)
    return convolve(gradient, _transposed(kernel)), of_kernel.astype(kernel.dtype)


convolve.defvjp(lambda *inputs: (convolve(*inputs), inputs), _backward)


def _in_pairs(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Computes two neighbouring pixels as one of twice the channels."""
    shifted = [jnp.pad(kernel, ((0, 0), (j, 1 - j), (0, 0), (0, 0))) for j in (0, 1)]
    pairs = native(x, jnp.concatenate(shifted, axis=-1), _SAME, strides=(1, 2))
    return pairs.reshape(*x.shape[:3], kernel.shape[-1])


def _to_image(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Makes a plane for each tap and colour, so that vectors run along rows, and sums the taps."""
    n, h, w, channels = x.shape
    taps = _transposed(kernel).reshape(-1, channels).astype(x.dtype)
    each = jnp.broadcast_to(taps, (n, *taps.shape))  # Cores then share the product by images.
    planes = jax.lax.dot_general(each, jax.lax.collapse(x, 1, 3), (((2,), (2,)), ((0,), (0,))))
    planes, zero = planes.reshape(n, 3, 3, kernel.shape[-1], h, w), np.zeros((), x.dtype)
    first, *others = (
        jax.lax.pad(planes[:, i, j], zero, [(0, 0, 0)] * 2 + [(i - 1, 1 - i, 0), (j - 1, 1 - j, 0)])
        for i, j in _TAPS
    )
    return sum(others, first).transpose(0, 2, 3, 1)


def _gradient_from_image(image: jax.Array, gradient: jax.Array) -> jax.Array:
    """The gradient of a kernel that reads `image`, from a plane for each tap and colour."""
    _, h, w, channels = image.shape
    padded = jnp.pad(image.transpose(0, 3, 1, 2), ((0, 0), (0, 0), *_SAME))
    planes = jnp.concatenate([padded[:, :, i : i + h, j : j + w] for i, j in _TAPS], axis=1)
    by_image = jax.lax.collapse(planes, 2) @ jax.lax.collapse(gradient, 1, 3)
    return by_image.sum(axis=0).reshape(3, 3, channels, gradient.shape[-1])


def _transposed(kernel: jax.Array) -> jax.Array:
    """The kernel of the transposed convolution."""
    return kernel[::-1, ::-1].swapaxes(2, 3)

"""Biases and activations, written so that a compiler can fuse them with their neighbours.

An activation's slope is read from its output, which the next layer keeps anyway. So its input need
not be kept for the backward pass, and a convolution with a ReLU need not even write it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

LEAK = 0.2


def add_bias(x: jax.Array, bias: jax.Array) -> jax.Array:
    # Rounded after it is broadcast, so that its gradient is summed in float32.
    return x + jnp.broadcast_to(bias, x.shape).astype(x.dtype)


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    return jnp.maximum(x, 0)


# XLA would turn `output > 0` back into a test of the input.
relu.defjvps(lambda tangent, output, _: jnp.where(output != 0, tangent, 0))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def leaky_relu(x: jax.Array, gain: float = 1.0, clamp: float = 0.0) -> jax.Array:
    """The result is scaled by `gain`, and then clipped if there is a clamp."""
    y = jax.nn.leaky_relu(x, LEAK) * gain
    return jnp.clip(y, -clamp, clamp) if clamp else y


@leaky_relu.defjvp
def _leaky_relu_jvp(gain: float, clamp: float, x: Any, tangent: Any) -> tuple[jax.Array, jax.Array]:
    y = leaky_relu(*x, gain, clamp)
    slope = jnp.where(y >= 0, gain, gain * LEAK)
    return y, tangent[0] * (jnp.where(abs(y) < clamp, slope, 0) if clamp else slope)

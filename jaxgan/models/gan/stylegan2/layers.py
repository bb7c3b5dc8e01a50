"""What StyleGAN2's two networks share. Weights are stored at unit scale, and scaled as they run."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.gan.pointwise import leaky_relu
from jaxgan.models.gan.stages import normal


def activate(x: jax.Array, clamp: float = 0.0, gain: float = 1.0) -> jax.Array:
    return leaky_relu(x, math.sqrt(2) * gain, clamp * gain)


def unit_mean_square(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(axis=-1, keepdims=True) + 1e-8)


class Dense(nn.Module):
    features: int
    gain: float = 1.0  # Multiplies the stored values, and so in effect the learning rate.
    initial_bias: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", normal(1 / self.gain), (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.constant(self.initial_bias), (self.features,))
        product = jnp.dot(x, kernel, precision="highest")
        return self.gain * (product / math.sqrt(x.shape[-1]) + bias)


class Mapping(nn.Module):
    """From z, a label or both to one vector."""

    features: int
    classes: int  # One means unconditional.
    layers: int
    gain: float

    @nn.compact
    def __call__(self, z: jax.Array | None, labels: jax.Array) -> jax.Array:
        parts = [] if z is None else [z]
        if self.classes > 1:
            parts.append(Dense(self.features, name="embed")(nn.one_hot(labels, self.classes)))
        x = jnp.concatenate([unit_mean_square(part) for part in parts], axis=-1)
        for number in range(self.layers):
            x = activate(Dense(self.features, self.gain, name=f"fc{number}")(x))
        return x


def for_class_count(variables: dict[str, Any], classes: int) -> dict[str, Any]:
    """Rescales a stored network's embedding, so that a row means as much among `classes` rows."""
    mapping = variables["params"].get("mapping", {})
    if "embed" not in mapping:
        return variables
    kernel = mapping["embed"]["kernel"]
    embed = mapping["embed"] | {"kernel": kernel * math.sqrt(classes / len(kernel))}
    return variables | {"params": variables["params"] | {"mapping": mapping | {"embed": embed}}}

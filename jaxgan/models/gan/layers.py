"""The layers that the generator and the critic are built from."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan import spectral

BATCH_NORM_EPSILON = 1e-3


@dataclasses.dataclass(frozen=True)
class LayerOptions:
    """What all the layers of one network have in common."""

    dtype: Any = jnp.float32
    form: str = "literal"
    spectral_norm: str = "bounded"
    orthogonal: bool = False
    remat: bool = False

    def kernel(self, layer: nn.Module, shape: tuple[int, ...]) -> jax.Array:
        """Declares `layer`'s kernel, and returns it normalised."""
        init = nn.initializers.orthogonal() if self.orthogonal else _glorot_uniform
        return spectral.normalize(layer, layer.param("kernel", init, shape), self.spectral_norm)


def _glorot_uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    # Drawn flat: random bits of higher rank take several times as long to compile.
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return jax.random.uniform(key, (math.prod(shape),), minval=-limit, maxval=limit).reshape(shape)


class Conv(nn.Module):
    features: int
    size: int
    options: LayerOptions
    operation: Callable[[jax.Array, jax.Array, str], jax.Array] = folding.convolve
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.options.kernel(self, (self.size, self.size, x.shape[-1], self.features))
        y = self.operation(x, kernel, self.options.form)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


class Dense(nn.Module):
    features: int
    options: LayerOptions
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = x @ self.options.kernel(self, (x.shape[-1], self.features)).astype(x.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


class BatchNorm(nn.Module):
    """Normalises over the global batch, then applies a gain and a shift for each example.

    `condition` is either labels, which pick rows of two tables, or vectors, which are projected.
    """

    classes: int
    options: LayerOptions
    train: bool
    momentum: float

    @nn.compact
    def __call__(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        wide = x.astype(jnp.float32)
        mean, variance = self._moments(wide)
        gain, shift = self._gain_and_shift(condition, x.shape[-1])
        gain *= jax.lax.rsqrt(variance + BATCH_NORM_EPSILON)
        return ((wide - mean) * gain[:, None, None] + shift[:, None, None]).astype(x.dtype)

    def _moments(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        moving_mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[-1])
        moving_variance = self.variable("batch_stats", "variance", jnp.ones, x.shape[-1])
        if not self.train:
            return moving_mean.value, moving_variance.value
        mean = x.mean(axis=(0, 1, 2))
        variance = jnp.maximum(jnp.square(x).mean(axis=(0, 1, 2)) - jnp.square(mean), 0)
        for moving, value in ((moving_mean, mean), (moving_variance, variance)):
            moving.value = self.momentum * moving.value + (1 - self.momentum) * value
        return mean, variance

    def _gain_and_shift(self, condition: jax.Array, features: int) -> tuple[jax.Array, jax.Array]:
        if condition.ndim == 2:
            gain = Dense(features, self.options, use_bias=False, name="gain")(condition)
            shift = Dense(features, self.options, use_bias=False, name="shift")(condition)
            return 1 + gain, shift
        gamma = self.param("gamma", nn.initializers.ones, (self.classes, features))
        beta = self.param("beta", nn.initializers.zeros, (self.classes, features))
        return (gamma, beta) if self.classes == 1 else (gamma[condition], beta[condition])


class SelfAttention(nn.Module):
    """Each position attends to a 2x2-pooled map. The logits are not scaled by the depth."""

    options: LayerOptions

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        n, h, w, channels = x.shape
        options = self.options
        if options.spectral_norm == "bounded":
            options = dataclasses.replace(options, spectral_norm="exact")

        def project(name: str, features: int, x: jax.Array) -> jax.Array:
            return Conv(max(features, 1), 1, options, use_bias=False, name=name)(x)

        def pooled(x: jax.Array) -> jax.Array:
            cells = x.reshape(n, h // 2, 2, w // 2, 2, x.shape[-1])
            return cells.max(axis=(2, 4)).reshape(n, h * w // 4, x.shape[-1])

        query = project("query", channels // 8, x)
        query = query.reshape(n, h * w, query.shape[-1])
        key = pooled(project("key", channels // 8, x))
        value = pooled(project("value", channels // 2, x))
        logits = jnp.einsum("nqc,nkc->nqk", query, key, preferred_element_type=jnp.float32)
        weights = jax.nn.softmax(logits)
        self.sow("intermediates", "weights", weights)
        attended = (weights.astype(x.dtype) @ value).reshape(n, h, w, value.shape[-1])
        gate = self.param("gate", nn.initializers.zeros, ())
        return x + gate.astype(x.dtype) * project("output", channels, attended)

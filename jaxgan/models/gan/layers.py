"""The layers that the generator and the critic are built from."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan import spectral
from jaxgan.models.gan.pointwise import add_bias

BATCH_NORM_EPSILON = 1e-3


@dataclasses.dataclass(frozen=True)
class LayerOptions:
    """What all the layers of one network have in common."""

    dtype: Any = jnp.float32
    form: str = "literal"
    spectral_norm: str = "bounded"
    orthogonal: bool = False
    remat: bool = False
    estimates: spectral.Estimates = dataclasses.field(default_factory=dict, compare=False)

    def for_pass_of(self, network: nn.Module) -> "LayerOptions":
        """With the spectral norms of all its layers, which cost less together than one by one."""
        return dataclasses.replace(self, estimates=spectral.estimate_all(network))

    def kernel(self, layer: nn.Module, shape: tuple[int, ...]) -> jax.Array:
        """Declares `layer`'s kernel, and returns it normalised."""
        init = nn.initializers.orthogonal() if self.orthogonal else _glorot_uniform
        kernel = layer.param("kernel", init, shape)
        return spectral.normalize(layer, kernel, self.spectral_norm, self.estimates)


def _glorot_uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    # Drawn flat: random bits of higher rank take several times as long to compile.
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return jax.random.uniform(key, (math.prod(shape),), minval=-limit, maxval=limit).reshape(shape)


class Kernel(nn.Module):
    """A layer's normalised kernel, for a caller that does the product."""

    shape: tuple[int, ...]
    options: LayerOptions

    @nn.compact
    def __call__(self) -> jax.Array:
        return self.options.kernel(self, self.shape)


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
            y = add_bias(y, self.param("bias", nn.initializers.zeros, (self.features,)))
        return y


class Dense(nn.Module):
    features: int
    options: LayerOptions
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = x @ self.options.kernel(self, (x.shape[-1], self.features)).astype(x.dtype)
        if self.use_bias:
            y = add_bias(y, self.param("bias", nn.initializers.zeros, (self.features,)))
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
        mean, gain, shift = (each[..., None, None, :] for each in (mean, gain, shift))
        return ((wide - mean) * gain + shift).astype(x.dtype)

    def _moments(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        moving_mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[-1])
        moving_variance = self.variable("batch_stats", "variance", jnp.ones, x.shape[-1])
        if not self.train:
            return moving_mean.value, moving_variance.value
        # Both moments are one array, so they cross the devices once, and so do their gradients.
        by_image = jnp.stack([x.mean(axis=(1, 2)), jnp.square(x).mean(axis=(1, 2))], axis=1)
        moments = by_image.mean(axis=0)
        batch = _mean_and_variance(moments)
        for moving, value in zip((moving_mean, moving_variance), batch, strict=True):
            moving.value = self.momentum * moving.value + (1 - self.momentum) * value
        return _mean_and_variance(jnp.broadcast_to(moments, by_image.shape))

    def _gain_and_shift(self, condition: jax.Array, features: int) -> tuple[jax.Array, jax.Array]:
        if condition.ndim == 2:
            gain = Dense(features, self.options, use_bias=False, name="gain")(condition)
            shift = Dense(features, self.options, use_bias=False, name="shift")(condition)
            return 1 + gain, shift
        gamma = self.param("gamma", nn.initializers.ones, (self.classes, features))
        beta = self.param("beta", nn.initializers.zeros, (self.classes, features))
        return (gamma, beta) if self.classes == 1 else (gamma[condition], beta[condition])


def _mean_and_variance(moments: jax.Array) -> tuple[jax.Array, jax.Array]:
    mean, mean_square = jnp.unstack(moments, axis=-2)
    return mean, jnp.maximum(mean_square - jnp.square(mean), 0)


class SelfAttention(nn.Module):
    """Each position attends to a 2x2-pooled map. The logits are not scaled by the depth."""

    options: LayerOptions

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        n, h, w, channels = x.shape
        options = self.options
        if options.spectral_norm == "bounded":
            options = dataclasses.replace(options, spectral_norm="exact")

        def pooled(x: jax.Array) -> jax.Array:
            cells = x.reshape(n, h // 2, 2, w // 2, 2, x.shape[-1])
            return cells.max(axis=(2, 4)).reshape(n, h * w // 4, x.shape[-1])

        narrow, wide = max(channels // 8, 1), max(channels // 2, 1)
        widths = {"query": narrow, "key": narrow, "value": wide}
        # The three projections are one product, so the map is read once.
        kernels = [Kernel((1, 1, channels, widths[name]), options, name=name)() for name in widths]
        projected = folding.convolve(x, jnp.concatenate(kernels, axis=-1), options.form)
        query = projected[..., :narrow].reshape(n, h * w, narrow)
        key, value = jnp.split(pooled(projected[..., narrow:]), [narrow], axis=-1)
        weights = _attention_weights(query, key)
        self.sow("intermediates", "weights", weights)
        attended = (weights @ value).reshape(n, h, w, value.shape[-1])
        gate = self.param("gate", nn.initializers.zeros, ())
        output = Kernel((1, 1, wide, channels), options, name="output")()
        return x + folding.convolve(attended, gate * output, options.form)


@jax.custom_jvp
def _attention_weights(query: jax.Array, key: jax.Array) -> jax.Array:
    logits = jnp.einsum("nqc,nkc->nqk", query, key, preferred_element_type=jnp.float32)
    return jax.nn.softmax(logits).astype(query.dtype)


@_attention_weights.defjvp
def _attention_weights_jvp(inputs: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """From the weights alone, so that no float32 array of that size is kept or moved."""
    weights = _attention_weights(*inputs)
    _, change = jax.jvp(functools.partial(jnp.einsum, "nqc,nkc->nqk"), inputs, tangents)
    wide, change = weights.astype(jnp.float32), change.astype(jnp.float32)
    change -= jnp.sum(wide * change, axis=-1, keepdims=True)
    return weights, (wide * change).astype(weights.dtype)

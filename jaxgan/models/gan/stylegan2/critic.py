"""StyleGAN2's critic."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding, resampling
from jaxgan.models.gan.pointwise import add_bias
from jaxgan.models.gan.stages import Stages, normal
from jaxgan.models.gan.stylegan2.layers import Dense, Mapping, activate, for_class_count

ARCHITECTURES = ("resnet", "orig")


class Conv(nn.Module):
    features: int
    size: int
    form: str
    clamp: float
    frozen: bool = False
    operation: Callable[[jax.Array, jax.Array, str], jax.Array] = folding.convolve
    linear: bool = False  # If so, it has no bias, activation or clamp.
    gain: float = 1.0  # Of its output.

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        # Adam leaves a weight where it is if its gradient has always been zero.
        hold = jax.lax.stop_gradient if self.frozen else lambda weight: weight
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = hold(self.param("kernel", normal(), shape)) / math.sqrt(math.prod(shape[:-1]))
        if self.linear:
            return self.operation(x, self.gain * kernel, self.form)
        x = self.operation(x, kernel, self.form)
        bias = hold(self.param("bias", nn.initializers.zeros, (self.features,)))
        return activate(add_bias(x, bias), self.clamp, self.gain)


class CriticBlock(nn.Module):
    stages: Stages
    resolution: int
    residual: bool
    clamp: float
    frozen_layers: int  # Counted from the critic's input.

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        stages, names = self.stages, ["conv0", "conv1"] + ["skip"] * self.residual
        earlier = stages.resolutions[::-1].index(self.resolution)

        def conv(name: str, features: int, size: int, **options: object) -> Conv:
            number = 0 if name == "fromrgb" else 1 + earlier * len(names) + names.index(name)
            frozen = number < self.frozen_layers
            return Conv(features, size, stages.form, self.clamp, frozen, name=name, **options)  # type: ignore[arg-type]

        width, next_width = stages.width(self.resolution), stages.width(self.resolution // 2)
        x = x.astype(stages.dtype_at(self.resolution))
        if not earlier:
            x = conv("fromrgb", width, 1)(x)
        gain = math.sqrt(0.5) if self.residual else 1.0  # In each branch, so the sum needs no pass.
        h = resampling.blur(conv("conv0", width, 3)(x), 2, stages.form)
        h = conv("conv1", next_width, 3, operation=folding.stride_unpadded, gain=gain)(h)
        if not self.residual:
            return h
        skip = conv("skip", next_width, 1, linear=True, gain=gain)
        return h + skip(resampling.downsample(x, stages.form))


def with_batch_deviation(x: jax.Array, group: int, batches: int) -> jax.Array:
    """Adds a channel with the minibatch standard deviation. The rows are of `batches` in turn.

    A group is consecutive rows of the global batch, so it is the same on any number of devices,
    and lies on one of them if it divides that device's share.
    """
    rows = len(x) // batches
    group = min(group or rows, rows)
    groups = x.reshape(rows // group, group, batches, -1)
    deviations = jnp.sqrt(groups.var(axis=1, keepdims=True) + 1e-8).mean(axis=-1)
    channel = jnp.repeat(deviations, group, axis=1).reshape(-1, 1, 1, 1)
    return jnp.concatenate([x, jnp.broadcast_to(channel, (*x.shape[:3], 1))], axis=-1)


class Epilogue(nn.Module):
    features: int
    form: str
    clamp: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1] - 1  # Without the deviation.
        x = Conv(width, 3, self.form, self.clamp, name="conv")(x)
        x = activate(Dense(width, name="fc")(jnp.moveaxis(x, 3, 1).reshape(len(x), -1)))
        return Dense(self.features, name="out")(x)


class StyleCritic(nn.Module):
    stages: Stages
    classes: int = 1  # One means unconditional.
    architecture: str = "resnet"
    group: int = 4  # The rows that share a batch deviation; zero for the whole batch.
    mapping_layers: int = 8
    mapping_gain: float = 0.01
    clamp: float = 256.0  # Zero for none.
    frozen_layers: int = 0

    @nn.compact
    def __call__(
        self, images: jax.Array, labels: jax.Array, train: bool = False, batches: int = 1
    ) -> jax.Array:
        """One float32 logit for each image. The rows may be those of several batches in turn."""
        stages, x = self.stages, images
        options = self.architecture == "resnet", self.clamp, self.frozen_layers
        for resolution in stages.resolutions[:0:-1]:
            x = stages.lifted(CriticBlock)(stages, resolution, *options, name=f"b{resolution}")(x)
        x = with_batch_deviation(x.astype(jnp.float32), self.group, batches)
        width = stages.width(4) if self.classes > 1 else 1
        h = Epilogue(width, stages.form, self.clamp, name="b4")(x)
        if self.classes == 1:
            return h[:, 0]
        mapping = Mapping(
            width, self.classes, self.mapping_layers, self.mapping_gain, name="mapping"
        )
        return (h * mapping(None, labels)).sum(axis=-1) / math.sqrt(width)

    @nn.nowrap
    def carry_over(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Fits a stored critic to this one's number of classes."""
        return for_class_count(variables, self.classes)

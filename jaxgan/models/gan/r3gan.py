"""R3GAN's generator and critic (Huang et al., 2024): residual blocks with no normalisation."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding, resampling
from jaxgan.models.gan.pointwise import LEAK, add_bias, leaky_relu
from jaxgan.models.gan.stages import Stages, normal


class Linear(nn.Module):
    """A dense layer or 1x1 convolution, without a bias."""

    features: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        initial = normal(self.gain / math.sqrt(x.shape[-1]))
        return x @ self.param("kernel", initial, (x.shape[-1], self.features)).astype(x.dtype)


class Block(nn.Module):
    """An inverted bottleneck. Its last layer starts at zero, so it starts as the identity."""

    group_width: int
    gain: float
    form: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = 2 * x.shape[-1]
        depth = min(self.group_width, width)

        def activate(name: str, h: jax.Array) -> jax.Array:
            bias = self.param(name, nn.initializers.zeros, (width,))
            return leaky_relu(add_bias(h, bias))

        h = activate("bias1", Linear(width, self.gain, name="expand")(x))
        kernel = self.param(
            "kernel", normal(self.gain / math.sqrt(9 * depth)), (3, 3, depth, width)
        )
        h = activate("bias2", folding.convolve_in_groups(h, kernel, self.form))
        return x + Linear(x.shape[-1], 0.0, name="contract")(h)


class _Network(nn.Module):
    stages: Stages
    classes: int = 1  # One means unconditional.
    group_width: int = 16
    blocks: int = 2  # In each stage.

    def _blocks(self, x: jax.Array, resolution: int) -> jax.Array:
        # Fixup (Zhang et al., 2019): the more blocks a network has, the smaller each one starts.
        count = self.blocks * len(self.stages.resolutions)
        gain = math.sqrt(2 / (1 + LEAK**2)) * count**-0.25
        block = self.stages.lifted(Block)
        for number in range(self.blocks):
            x = block(self.group_width, gain, self.stages.form, name=f"b{resolution}_{number}")(x)
        return x

    def _to_width(self, x: jax.Array, width: int, resolution: int) -> jax.Array:
        return x if x.shape[-1] == width else Linear(width, name=f"b{resolution}_transition")(x)


class R3Generator(_Network):
    channels: int = 3

    @nn.compact
    def __call__(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        """Float32 NHWC images, near [-1, 1] but not clipped to it."""
        stages = self.stages
        if self.classes > 1:
            embedded = Linear(z.shape[-1], name="embed")(nn.one_hot(labels, self.classes))
            z = jnp.concatenate([z, embedded], axis=-1)
        basis = self.param("basis", normal(), (*stages.pyramid[:2], stages.width(4)))
        x = self._blocks(basis * Linear(stages.width(4), name="dense")(z)[:, None, None], 4)
        for resolution in stages.resolutions[1:]:
            x = x.astype(stages.dtype_at(resolution))
            x = self._to_width(x, stages.width(resolution), resolution)
            x = self._blocks(resampling.upsample(x, stages.form), resolution)
        return Linear(self.channels, name=f"b{stages.resolutions[-1]}_to_image")(x).astype(
            jnp.float32
        )


class R3Critic(_Network):
    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        """One float32 logit for each image."""
        stages, largest = self.stages, self.stages.resolutions[-1]
        x = images.astype(stages.dtype_at(largest))
        x = Linear(stages.width(largest), name=f"b{largest}_from_image")(x)
        for resolution in stages.resolutions[:0:-1]:
            x = resampling.downsample(self._blocks(x, resolution), stages.form)
            x = self._to_width(x, stages.width(resolution // 2), resolution)
            x = x.astype(stages.dtype_at(resolution // 2))
        x = self._blocks(x, 4)
        basis = self.param("basis", normal(math.prod(x.shape[1:3]) ** -0.5), x.shape[1:])
        width = x.shape[-1] if self.classes > 1 else 1
        output = Linear(width, name="dense")((x * basis).sum(axis=(1, 2)))
        if self.classes == 1:
            return output[:, 0]
        embedded = Linear(width, width**-0.5, name="embed")(nn.one_hot(labels, self.classes))
        return (output * embedded).sum(axis=-1)

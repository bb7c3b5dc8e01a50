"""What ResNet and DenseNet share: their layers, their stem, and a chain of five stages.

Layers within a stage bear timm's names, with "_" for ".", which is how their weights are found.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding


def _he_uniform(key: jax.Array, shape: Sequence[int], dtype: Any = jnp.float32) -> jax.Array:
    """By fan-out, as in timm. Drawn flat, which compiles far quicker than in four dimensions."""
    height, width, _, outputs = shape
    limit = math.sqrt(6 / (height * width * outputs))
    return jax.random.uniform(key, (math.prod(shape),), dtype, -limit, limit).reshape(shape)


@dataclasses.dataclass(frozen=True)
class Layers:
    """Makes layers inside a compact method, with PyTorch's padding, epsilon and momentum."""

    dtype: Any
    train: bool

    def conv(self, name: str, width: int, size: int, stride: int = 1) -> nn.Conv:
        wide = width >= 512 and (size, stride) == (3, 1)
        # "SAME" would pad a strided convolution on one side only, shifting pretrained features.
        return nn.Conv(
            width,
            (size, size),
            stride,
            padding=size // 2,
            use_bias=False,
            kernel_init=_he_uniform,
            conv_general_dilated=_convolve_wide if wide else None,
            dtype=self.dtype,
            name=name,
        )

    def norm(self, name: str, initial_scale: float = 1.0) -> nn.BatchNorm:
        return nn.BatchNorm(
            use_running_average=not self.train,
            momentum=0.9,
            epsilon=1e-5,
            scale_init=nn.initializers.constant(initial_scale),
            dtype=self.dtype,
            name=name,
        )


def _convolve_wide(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """With so large a kernel, XLA's CPU convolution takes twice as long as a matrix product."""
    return folding.convolve_anywhere(x, kernel)


class Stem(nn.Module):
    """From pixels to 64 channels at a quarter of the size."""

    conv_name: str
    norm_name: str

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        x = layers.conv(self.conv_name, 64, 7, stride=2)(x)
        x = nn.relu(layers.norm(self.norm_name)(x))
        return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


class Backbone(nn.Module):
    """From normalised NHWC images to float32 pooled features.

    The first `frozen` stages keep their batch statistics, and their parameters get no gradient.
    The images still do, so a frozen backbone can serve in a perceptual loss or a critic.
    """

    stages: Sequence[nn.Module]
    dtype: Any = jnp.float32
    frozen: int = 0

    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for index, stage in enumerate(self.stages):
            if index < self.frozen and not self.is_initializing():
                x = _with_constant_parameters(stage, x, Layers(self.dtype, train=False))
            else:
                x = stage(x, Layers(self.dtype, train))
        return x.mean(axis=(1, 2), dtype=jnp.float32)


def _with_constant_parameters(stage: nn.Module, x: jax.Array, layers: Layers) -> jax.Array:
    call = nn.map_variables(lambda stage, x: stage(x, layers), "params", jax.lax.stop_gradient)
    return call(stage, x)

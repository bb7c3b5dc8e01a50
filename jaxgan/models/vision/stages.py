"""What the backbones share: their layers, and a chain of five stages.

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
    from_tensorflow: bool = False  # Weights that were ported from it need its padding and epsilon.

    def conv(
        self, name: str, width: int, size: int, stride: int = 1, use_bias: bool = False
    ) -> nn.Conv:
        wide = width >= 512 and (size, stride) == (3, 1)
        operation = _convolve_wide if wide else None
        return self._conv(name, width, size, stride, use_bias, conv_general_dilated=operation)

    def depthwise(
        self, name: str, width: int, size: int, stride: int = 1, use_bias: bool = False
    ) -> nn.Conv:
        return self._conv(name, width, size, stride, use_bias, feature_group_count=width)

    def _conv(
        self, name: str, width: int, size: int, stride: int, use_bias: bool, **options: Any
    ) -> nn.Conv:
        # "SAME" would pad a strided convolution on one side only, shifting pretrained features.
        return nn.Conv(
            width,
            (size, size),
            stride,
            padding="SAME" if self.from_tensorflow else size // 2,
            use_bias=use_bias,
            kernel_init=_he_uniform,
            dtype=self.dtype,
            name=name,
            **options,
        )

    def norm(self, name: str, initial_scale: float = 1.0) -> nn.BatchNorm:
        return nn.BatchNorm(
            use_running_average=not self.train,
            momentum=0.9,
            epsilon=1e-3 if self.from_tensorflow else 1e-5,
            scale_init=nn.initializers.constant(initial_scale),
            dtype=self.dtype,
            name=name,
        )

    def max_pool(self, x: jax.Array) -> jax.Array:
        return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def layer_norm(name: str, dtype: Any) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, dtype=dtype, name=name)


def _convolve_wide(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """With so large a kernel, XLA's CPU convolution takes twice as long as a matrix product."""
    return folding.convolve_anywhere(x, kernel)


class Stem(nn.Module):
    """ResNet's and DenseNet's way from pixels to 64 channels at a quarter of the size."""

    conv_name: str
    norm_name: str

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        x = layers.conv(self.conv_name, 64, 7, stride=2)(x)
        x = nn.relu(layers.norm(self.norm_name)(x))
        return layers.max_pool(x)


class Backbone(nn.Module):
    """From normalised NHWC images to float32 pooled features.

    The first `frozen` stages keep their batch statistics, and their parameters get no gradient.
    The images still do, so a frozen backbone can serve in a perceptual loss or a critic.
    """

    stages: Sequence[nn.Module]
    dtype: Any = jnp.float32
    frozen: int = 0
    from_tensorflow: bool = False

    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        return self.last_map(x, train).mean(axis=(1, 2), dtype=jnp.float32)

    def last_map(self, x: jax.Array, train: bool) -> jax.Array:
        layers = Layers(self.dtype, train, self.from_tensorflow)
        for index, stage in enumerate(self.stages):
            if index < self.frozen and not self.is_initializing():
                x = _with_constant_parameters(stage, x, dataclasses.replace(layers, train=False))
            else:
                x = stage(x, layers)
        return x


def _with_constant_parameters(stage: nn.Module, x: jax.Array, layers: Layers) -> jax.Array:
    call = nn.map_variables(lambda stage, x: stage(x, layers), "params", jax.lax.stop_gradient)
    return call(stage, x)

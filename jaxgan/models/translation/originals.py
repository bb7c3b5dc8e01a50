"""The networks of pix2pix (Isola et al., 2017) and CycleGAN (Zhu et al., 2017)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import convolutions, folding, wide
from jaxgan.models.gan.pointwise import add_bias, leaky_relu
from jaxgan.models.gan.stages import normal
from jaxgan.models.translation.norm import InstanceNorm

# "scaled" is what the originals' batch norm is at their batch of one. "batch" trains as theirs does
# at any batch, and so differently from how it then translates.
NORMS = ("instance", "scaled", "batch")
Operation = Callable[[jax.Array, jax.Array, str], jax.Array]


@dataclasses.dataclass(frozen=True)
class Options:
    width: int = 64
    norm: str = "instance"
    dtype: Any = jnp.float32
    form: str = "literal"
    remat: bool = False


class Conv(nn.Module):
    features: int
    size: int
    operation: Operation
    form: str
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        sides = x.shape[-1], self.features
        # A transposed kernel is stored as that of the convolution which it is the transpose of.
        transposes = self.operation in (_doubled, folding.convolve_transposed)
        shape = self.size, self.size, *(sides[::-1] if transposes else sides)
        kernel = self.param("kernel", normal(0.02), shape)
        y = self.operation(x, kernel.swapaxes(2, 3) if transposes else kernel, self.form)
        if self.use_bias:
            y = add_bias(y, self.param("bias", nn.initializers.zeros, (self.features,)))
        return y


class _Network(nn.Module):
    options: Options

    def _conv(
        self, name: str, features: int, size: int, operation: Operation, outer: bool = False
    ) -> Conv:
        """A norm with a bias takes the place of all biases but an `outer` layer's."""
        has_bias = outer or self.options.norm == "instance"
        return Conv(features, size, operation, self.options.form, has_bias, name=name)

    def _norm(self, name: str, x: jax.Array, train: bool, batches: int = 1) -> jax.Array:
        kind = self.options.norm
        norm = InstanceNorm(kind != "instance", name=f"{name}_norm")
        return norm(x, batches if train and kind == "batch" else 0)


class Block(_Network):
    dropout: float = 0.0
    train: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def layer(name: str, h: jax.Array) -> jax.Array:
            return self._norm(name, self._conv(name, h.shape[-1], 3, _reflected)(h), self.train)

        h = nn.Dropout(self.dropout, deterministic=not self.train)(nn.relu(layer("first", x)))
        return x + layer("second", h)


class ResidualGenerator(_Network):
    channels: int = 3
    blocks: int = 9
    dropout: float = 0.0
    stride = 4

    @property
    def halo(self) -> int:
        return 8 * self.blocks + 16

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        options, width = self.options, self.options.width

        def layer(name: str, x: jax.Array, *sizes: Any) -> jax.Array:
            return nn.relu(self._norm(name, self._conv(name, *sizes)(x), train))

        x = layer("stem", images.astype(options.dtype), width, 7, _reflected)
        x = layer("down2", layer("down1", x, 2 * width, 3, _halved), 4 * width, 3, _halved)
        for number in range(self.blocks):
            block = nn.remat(Block) if options.remat else Block
            x = block(options, self.dropout, train, name=f"block{number}")(x)
        x = layer("up1", layer("up2", x, 2 * width, 3, _doubled), width, 3, _doubled)
        x = self._conv("to_image", self.channels, 7, _reflected, outer=True)(x)
        return jnp.tanh(x.astype(jnp.float32))


class UNet(_Network):
    channels: int = 3
    levels: int = 8
    dropout: float = 0.5

    @property
    def stride(self) -> int:
        return 2**self.levels

    @property
    def halo(self) -> int:
        return 2 * self.stride

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        widths = [self.options.width * min(2**level, 8) for level in range(self.levels)]
        x, skips = images.astype(self.options.dtype), []
        for level, width in enumerate(widths):
            name = f"down{level}"
            x = self._conv(name, width, 4, folding.convolve_strided)(leaky_relu(x) if level else x)
            x = self._norm(name, x, train) if 0 < level < self.levels - 1 else x
            skips.append(x)
        for level in range(self.levels - 1, 0, -1):
            name = f"up{level}"
            x = self._conv(name, widths[level - 1], 4, folding.convolve_transposed)(nn.relu(x))
            x = self._norm(name, x, train)
            if 4 <= level < self.levels - 1:
                x = nn.Dropout(self.dropout, deterministic=not train)(x)
            x = jnp.concatenate([skips[level - 1], x], axis=-1)
        x = self._conv("up0", self.channels, 4, folding.convolve_transposed, outer=True)(nn.relu(x))
        return jnp.tanh(x.astype(jnp.float32))


class PatchCritic(_Network):
    """Gives a logit for each patch of 70 x 70 pixels."""

    @nn.compact
    def __call__(
        self, images: jax.Array, inputs: jax.Array | None, train: bool = False, batches: int = 1
    ) -> jax.Array:
        x = images if inputs is None else jnp.concatenate([inputs, images], axis=-1)
        width, halve = self.options.width, folding.convolve_strided
        x = self._conv("conv0", width, 4, halve, outer=True)(x.astype(self.options.dtype))
        for number, operation in enumerate((halve, halve, _one_less), 1):
            name = f"conv{number}"
            x = self._conv(name, width * 2**number, 4, operation)(leaky_relu(x))
            x = self._norm(name, x, train, batches)
        return self._conv("conv4", 1, 4, _one_less, outer=True)(leaky_relu(x))[..., 0]


def _reflected(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    """Stride one, with the map's reflection around it."""
    margin = len(kernel) // 2
    x = jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)), "reflect")
    return wide.convolve_unpadded(x, kernel, form)


def _one_less(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    return convolutions.native(x, kernel, ((1, 1), (1, 1)))


def _halved(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    return folding.stride_unpadded(jnp.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0))), kernel, form)


def _doubled(x: jax.Array, kernel: jax.Array, form: str) -> jax.Array:
    return folding.spread_unpadded(x, kernel, form)[:, 1:, 1:]

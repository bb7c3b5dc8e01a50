"""Networks with one 4x4 convolution for each size of map, after DCGAN (Radford et al., 2016).

They take fewer passes over memory than residual ones, so a short run makes more updates.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models import folding
from jaxgan.models.gan import WIDTH_MULTIPLES, Critic, Generator
from jaxgan.models.gan_layers import BatchNorm, Conv, Dense, Style

_LEAK = 0.2


class PlainGeneratorBlock(nn.Module):
    features: int
    classes: int
    style: Style
    train: bool
    momentum: float

    @nn.compact
    def __call__(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        norm = BatchNorm(self.classes, self.style, self.train, self.momentum, name="norm")
        conv = Conv(self.features, 4, self.style, folding.convolve_transposed, name="conv")
        return conv(nn.relu(norm(x, condition)))


class PlainGenerator(Generator):
    @nn.compact
    def __call__(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        style = self.style
        first, *widths = _widths(self.width, self.image_size)[::-1]
        widths.append(self.channels)
        z, conditions = self._conditions(z, labels, len(widths))
        block = nn.remat(PlainGeneratorBlock) if style.remat else PlainGeneratorBlock

        x = Dense(4 * 4 * first, style, name="dense")(z.astype(style.dtype))
        x = x.reshape(z.shape[0], 4, 4, first)
        for number, (width, condition) in enumerate(zip(widths, conditions, strict=True), 1):
            name = f"block{number}"
            x = block(width, self.classes, style, train, self.momentum, name=name)(x, condition)
        return jnp.tanh(x.astype(jnp.float32))


class PlainCritic(Critic):
    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array, batches: int = 1) -> jax.Array:
        style = self.style
        conv = functools.partial(Conv, size=4, style=style, operation=folding.convolve_strided)
        x = images.astype(style.dtype)
        for number, width in enumerate(_widths(self.width, images.shape[1]), 1):
            x = nn.leaky_relu(conv(width, name=f"block{number}")(x), _LEAK)
        # Flattened, not summed: so shallow a network knows where things are in no other way.
        return self._logits(x.reshape(len(x), -1).astype(jnp.float32), labels, batches)


def _widths(width: int, image_size: int) -> list[int]:
    return [2 * width * multiple for multiple in WIDTH_MULTIPLES[image_size]]

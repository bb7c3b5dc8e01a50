"""Shallow networks that resize with 4x4 convolutions, after DCGAN (Radford et al., 2016).

They take fewer passes over memory than residual ones, so a short run makes more updates.
"""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan.layers import BatchNorm, Conv
from jaxgan.models.gan.sagan import Critic, Generator, GeneratorBlock, width_multiples
from jaxgan.models.gan.sizes import Pyramid

LEAK = 0.2


class PlainGeneratorBlock(GeneratorBlock):
    @nn.compact
    def __call__(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        norm = BatchNorm(self.classes, self.options, self.train, self.momentum, name="norm")
        conv = Conv(self.features, 4, self.options, folding.convolve_transposed, name="conv")
        return conv(nn.relu(norm(x, condition)))


class PlainGenerator(Generator):
    @nn.compact
    def __call__(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        options = self.options.for_pass_of(self)
        first, *widths = plain_widths(self.width, self.pyramid)[::-1]
        widths.append(self.channels)
        z, conditions = self._conditions(z, labels, len(widths))
        block = nn.remat(PlainGeneratorBlock) if options.remat else PlainGeneratorBlock

        x = self._first_map(z, first, options)
        for number, (width, condition) in enumerate(zip(widths, conditions, strict=True), 1):
            name = f"block{number}"
            x = block(width, self.classes, options, train, self.momentum, name=name)(x, condition)
        return jnp.tanh(x.astype(jnp.float32))


class PlainCritic(Critic):
    """Stops at an 8x8 map, or the like, and pools it, so each photo teaches it many patches.

    With few images, that trains the generator far sooner than scoring each picture as a whole.
    """

    @nn.compact
    def __call__(
        self, images: jax.Array, labels: jax.Array, train: bool = False, batches: int = 1
    ) -> jax.Array:
        options = self.options.for_pass_of(self)
        conv = functools.partial(Conv, options=options)
        x = images.astype(options.dtype)
        widths = plain_widths(self.width, Pyramid.of(*images.shape[1:3]))
        for number, width in enumerate(widths[:-1] or widths, 1):
            halve = conv(width, 4, operation=folding.convolve_strided, name=f"block{number}")
            x = nn.leaky_relu(halve(x), LEAK)
        h = nn.leaky_relu(conv(width, 3, name="conv1")(x), LEAK)
        x += conv(width, 3, name="conv2")(h)
        # By the root of the count: a plain sum makes the first logits too large.
        sums = nn.relu(x).sum(axis=(1, 2), dtype=jnp.float32)
        return self._logits(sums / math.sqrt(x.shape[1] * x.shape[2]), labels, batches, options)


def plain_widths(width: int, pyramid: Pyramid) -> list[int]:
    return [2 * width * multiple for multiple in width_multiples(pyramid.doublings)]

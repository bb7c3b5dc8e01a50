"""Shallow generators that paint at every resolution and sum the results, as StyleGAN2 does.

They upsample before each 3x3 convolution, so they have none of the checkerboard that transposed
convolutions leave (Odena et al., 2016).
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan.layers import BatchNorm, Conv, Dense, LayerOptions
from jaxgan.models.gan.plain import LEAK, plain_widths
from jaxgan.models.gan.sagan import Generator, GeneratorBlock

_EMBEDDING = 32
_STYLE = 128
_MODULATION_GAIN = 0.3  # So that the styles move no faster than the kernels that they scale.
_IMAGE_GAIN = 0.3  # Keeps the first sum of all the resolutions' images out of tanh's flat ends.


class SkipBlock(GeneratorBlock):
    @nn.compact
    def __call__(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        conv = Conv(
            self.features, 3, self.options, folding.upsample_and_convolve, False, name="conv"
        )
        norm = BatchNorm(self.classes, self.options, self.train, self.momentum, name="norm")
        return nn.leaky_relu(norm(conv(x), condition), LEAK)


class SkipGenerator(Generator):
    @nn.compact
    def __call__(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        options = self.options.for_pass_of(self)
        first, *widths = plain_widths(self.width, self.pyramid)[::-1]
        z, (condition, *conditions) = self._conditions(z, labels, len(widths) + 1)
        block = nn.remat(SkipBlock) if options.remat else SkipBlock
        # A norm treats all positions alike, so the first map gets each class's layout from here.
        layouts = self.param("layouts", nn.initializers.normal(1), (self.classes, _EMBEDDING))

        x = self._first_map(jnp.concatenate([z, layouts[labels]], axis=-1), first, options)
        x = BatchNorm(self.classes, options, train, self.momentum, name="norm")(x, condition)
        x, image = nn.leaky_relu(x, LEAK), jnp.zeros(())
        for number, (width, condition) in enumerate(zip(widths, conditions, strict=True), 1):
            name = f"block{number}"
            x = block(width, self.classes, options, train, self.momentum, name=name)(x, condition)
            image = _doubled(image + Conv(self.channels, 1, options, name=f"image{number}")(x))
        name = f"detail{len(widths)}"
        image += Conv(self.channels, 3, options, folding.upsample_and_convolve, name=name)(x)
        return jnp.tanh(_IMAGE_GAIN * image.astype(jnp.float32))


class ModulatedBlock(nn.Module):
    features: int
    options: LayerOptions

    @nn.compact
    def __call__(self, x: jax.Array, style: jax.Array | None) -> jax.Array:
        conv = Conv(self.features, 3, self.options, folding.upsample_and_convolve, name="conv")
        x = conv(x).astype(jnp.float32)
        if style is not None:
            affine = nn.Dense(2 * self.features, kernel_init=nn.initializers.zeros, name="affine")
            gain, shift = jnp.split(_MODULATION_GAIN * affine(style)[:, None, None], 2, axis=-1)
            x = x * (1 + gain) + shift
        x = nn.leaky_relu(x, LEAK)
        # Each pixel's mean square becomes a half, as it is after a batch norm and a ReLU.
        x *= jax.lax.rsqrt(2 * jnp.square(x).mean(axis=-1, keepdims=True) + 1e-6)
        return x.astype(self.options.dtype)


class ModulatedGenerator(Generator):
    """Normalises each pixel (Karras et al., 2018), since a small batch's statistics are noisy.

    The noise and the class also scale and shift each channel (Chen et al., 2019), in the blocks
    up to a quarter of the image's size.
    """

    @nn.compact
    def __call__(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        options = self.options.for_pass_of(self)
        first, *widths = plain_widths(self.width, self.pyramid)[::-1]
        widths.append(max(self.width, 8))  # A norm over very few channels is nearly a step.
        block = nn.remat(ModulatedBlock) if options.remat else ModulatedBlock
        layouts = self.param("layouts", nn.initializers.normal(1), (self.classes, _EMBEDDING))
        z = jnp.concatenate([z, layouts[labels]], axis=-1)
        style = math.sqrt(2) * nn.leaky_relu(Dense(_STYLE, options, name="mapping")(z), LEAK)

        x, image = nn.leaky_relu(self._first_map(z, first, options), LEAK), jnp.zeros(())
        for number, width in enumerate(widths, 1):
            modulated = number == 1 or number <= len(widths) - 2
            x = block(width, options, name=f"block{number}")(x, style if modulated else None)
            image += Conv(self.channels, 1, options, name=f"image{number}")(x)
            image = _doubled(image) if number < len(widths) else image
        return jnp.tanh(_IMAGE_GAIN * image.astype(jnp.float32))


def _doubled(images: jax.Array) -> jax.Array:
    count, height, width, channels = images.shape
    return jax.image.resize(images, (count, 2 * height, 2 * width, channels), "linear")

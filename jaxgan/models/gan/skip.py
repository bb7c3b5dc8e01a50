"""A shallow generator that paints at every resolution and sums the results, as StyleGAN2 does.

It upsamples before each 3x3 convolution, so it has none of the checkerboard that transposed
convolutions leave (Odena et al., 2016).
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan.layers import BatchNorm, Conv
from jaxgan.models.gan.plain import LEAK, plain_widths
from jaxgan.models.gan.sagan import Generator, GeneratorBlock

_EMBEDDING = 32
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
    last_width: int = 0  # Of a block at the image's own size. With 0, that detail is linear.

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
        if self.last_width:
            last = block(self.last_width, self.classes, options, train, self.momentum, name=name)
            image += Conv(self.channels, 1, options, name=f"{name}_image")(last(x, condition))
        else:
            image += Conv(self.channels, 3, options, folding.upsample_and_convolve, name=name)(x)
        return jnp.tanh(_IMAGE_GAIN * image.astype(jnp.float32))


def _doubled(images: jax.Array) -> jax.Array:
    count, height, width, channels = images.shape
    return jax.image.resize(images, (count, 2 * height, 2 * width, channels), "linear")

"""Small networks for a laptop. They have no norm, so a crop teaches them about a whole picture."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan.layers import Conv, LayerOptions
from jaxgan.models.gan.pointwise import leaky_relu

MOST_LEVELS = 4
_WIDTHS = (1, 3, 5, 7)  # Of each level, as multiples of the first.


class LightGenerator(nn.Module):
    """A shallow U-Net. It upsamples before each convolution, which leaves no checkerboard."""

    options: LayerOptions
    channels: int = 3
    width: int = 16
    levels: int = 2
    blocks: int = 3
    keeps_input: bool = True  # Whether it starts as a copy of its input, and learns the change.

    @property
    def stride(self) -> int:
        return 2**self.levels

    @property
    def halo(self) -> int:
        return self.stride * (2 * self.blocks + 4)

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        conv = functools.partial(Conv, options=self.options)
        halve = functools.partial(conv, size=4, operation=folding.convolve_strided)
        double = functools.partial(conv, size=3, operation=folding.upsample_and_convolve)
        maps = [images.astype(self.options.dtype)]
        for level, multiple in enumerate(_WIDTHS[: self.levels]):
            maps.append(leaky_relu(halve(self.width * multiple, name=f"down{level}")(maps[-1])))
        x = maps.pop()
        for number in range(self.blocks):
            h = leaky_relu(conv(x.shape[-1], 3, name=f"block{number}_first")(x))
            x += conv(x.shape[-1], 3, name=f"block{number}_second")(h)
        for level in range(self.levels - 1, 0, -1):
            skip = maps.pop()
            x = leaky_relu(double(skip.shape[-1], name=f"up{level}")(x) + skip)
        change = double(self.channels, name="up0")(x)
        if not self.keeps_input:
            return jnp.tanh(change.astype(jnp.float32))
        # Only this layer sees single pixels, so it is what softens or sharpens them.
        change += conv(self.channels, 3, name="direct")(maps[0])
        return images + 0.25 * change.astype(jnp.float32)


class LightCritic(nn.Module):
    """Gives a logit for each patch of 22 x 22 pixels."""

    options: LayerOptions
    width: int = 16

    @nn.compact
    def __call__(
        self, images: jax.Array, inputs: jax.Array | None, train: bool = False
    ) -> jax.Array:
        options = self.options.for_pass_of(self)
        x = images if inputs is None else jnp.concatenate([inputs, images], axis=-1)
        x = x.astype(options.dtype)
        for level in range(3):
            halve = Conv(
                self.width * 2**level, 4, options, folding.convolve_strided, name=f"conv{level}"
            )
            x = leaky_relu(halve(x))
        return Conv(1, 1, options, name="logits")(x)[..., 0]

"""Light critics that judge a frozen network's feature maps in place of pixels.

The idea is that of Projected GANs (Sauer et al., 2021) and vision-aided GANs (Kumari et al., 2022).
"""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import folding
from jaxgan.models.gan.layers import Conv, Dense, LayerOptions
from jaxgan.models.gan.plain import LEAK
from jaxgan.models.gan.sagan import BatchDeviation


class Head(nn.Module):
    """Gives a logit for each position, so that one image teaches it many patches."""

    bottleneck: int
    width: int
    halves: bool
    classes: int
    options: LayerOptions

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array, batches: int) -> jax.Array:
        options = self.options
        x = nn.leaky_relu(Conv(self.bottleneck, 1, options, name="mix")(x), LEAK)
        size, operation = (4, folding.convolve_strided) if self.halves else (3, folding.convolve)
        x = nn.leaky_relu(Conv(self.width, size, options, operation, name="conv")(x), LEAK)
        x = x.reshape(len(x), -1, self.width).astype(jnp.float32)
        logits = Dense(1, options, name="dense")(x)[..., 0]
        if self.classes > 1:
            table = self.param("projection", nn.initializers.zeros, (self.classes, self.width))
            logits += jnp.sum(x * table[labels][:, None], axis=-1)
        return logits + BatchDeviation(name="deviation")(x.reshape(len(x), -1), batches)[:, None]


class Heads(nn.Module):
    """One head for each map. The rows may be those of several batches in turn."""

    classes: int
    width: int
    options: LayerOptions

    @nn.compact
    def __call__(
        self, maps: Sequence[jax.Array], labels: jax.Array, train: bool = False, batches: int = 1
    ) -> list[jax.Array]:
        options = self.options.for_pass_of(self)

        def head(index: int) -> Head:
            sizes = self.width * 2**index // 2, self.width
            return Head(*sizes, index == 0, self.classes, options, name=f"head{index + 1}")

        return [head(index)(each, labels, batches) for index, each in enumerate(maps)]

"""VGG (Simonyan and Zisserman, arXiv 1409.1556), without its two hidden dense layers.

Those hold most of its parameters and fit one image size, so fine-tuning usually pools instead.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax

from jaxgan.models.vision.stages import Layers

_WIDTHS = (64, 128, 256, 512, 512)


class Stage(nn.Module):
    width: int
    depth: int
    first: int  # timm numbers the convolutions, the ReLUs and the pools in one sequence.

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        for index in range(self.depth):
            name = f"features_{self.first + 2 * index}"
            x = nn.relu(layers.conv(name, self.width, 3, use_bias=True)(x))
        return nn.max_pool(x, (2, 2), (2, 2))


def vgg(depths: Sequence[int]) -> tuple[nn.Module, ...]:
    return tuple(
        Stage(width, depths[n], 2 * sum(depths[:n]) + n, parent=None)
        for n, width in enumerate(_WIDTHS)
    )

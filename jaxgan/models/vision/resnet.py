"""ResNet (He et al., arXiv 1512.03385), with a bottleneck's stride in its 3x3 convolution."""

from collections.abc import Sequence

import flax.linen as nn
import jax

from jaxgan.models.vision.stages import Layers, Stem


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        conv, norm = layers.conv, layers.norm
        # The last scale starts at zero, so that a new block passes its input on.
        if self.bottleneck:
            y = nn.relu(norm("bn1")(conv("conv1", self.width, 1)(x)))
            y = nn.relu(norm("bn2")(conv("conv2", self.width, 3, self.stride)(y)))
            y = norm("bn3", initial_scale=0)(conv("conv3", 4 * self.width, 1)(y))
        else:
            y = nn.relu(norm("bn1")(conv("conv1", self.width, 3, self.stride)(x)))
            y = norm("bn2", initial_scale=0)(conv("conv2", self.width, 3)(y))
        if x.shape != y.shape:
            x = norm("downsample_1")(conv("downsample_0", y.shape[-1], 1, self.stride)(x))
        return nn.relu(x + y)


class Stage(nn.Module):
    number: int  # From 1. Each after the first halves the size and doubles the width.
    depth: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        width = 32 * 2**self.number
        for index in range(self.depth):
            stride = 2 if self.number > 1 and index == 0 else 1
            x = Block(width, stride, self.bottleneck, name=f"layer{self.number}_{index}")(x, layers)
        return x


def resnet(depths: Sequence[int], *, bottleneck: bool) -> tuple[nn.Module, ...]:
    stem = Stem("conv1", "bn1", parent=None)
    return stem, *(Stage(n, depth, bottleneck, parent=None) for n, depth in enumerate(depths, 1))

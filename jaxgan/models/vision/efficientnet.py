"""EfficientNet B0 to B7 (Tan and Le, arXiv 1905.11946)."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax

from jaxgan.models.vision.stages import Layers


class Group(NamedTuple):
    """A run of blocks, of which only the first has the stride."""

    number: int
    expansion: int
    size: int
    stride: int
    width: int
    depth: int


# B0's groups, by the stage that holds them.
_STAGES = (
    (Group(0, 1, 3, 1, 16, 1), Group(1, 6, 3, 2, 24, 2)),
    (Group(2, 6, 5, 2, 40, 2),),
    (Group(3, 6, 3, 2, 80, 3), Group(4, 6, 5, 1, 112, 3)),
    (Group(5, 6, 5, 2, 192, 4), Group(6, 6, 3, 1, 320, 1)),
)
# The factors on B0's widths and depths.
_SCALES = ((1, 1), (1, 1.1), (1.1, 1.2), (1.2, 1.4), (1.4, 1.8), (1.6, 2.2), (1.8, 2.6), (2, 3.1))


class Stem(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        return nn.silu(layers.norm("bn1")(layers.conv("conv_stem", self.width, 3, 2)(x)))


class Block(nn.Module):
    """An inverted bottleneck with squeeze-and-excitation."""

    group: Group
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        inputs, expands = x.shape[-1], self.group.expansion > 1
        wide, norms = inputs * self.group.expansion, (layers.norm(f"bn{n}") for n in (1, 2, 3))
        y = nn.silu(next(norms)(layers.conv("conv_pw", wide, 1)(x))) if expands else x
        y = layers.depthwise("conv_dw", wide, self.group.size, self.stride)(y)
        y = nn.silu(next(norms)(y))
        gate = y.mean(axis=(1, 2), keepdims=True)
        gate = nn.silu(layers.conv("se_conv_reduce", inputs // 4, 1, use_bias=True)(gate))
        y *= nn.sigmoid(layers.conv("se_conv_expand", wide, 1, use_bias=True)(gate))
        y = next(norms)(layers.conv("conv_pwl" if expands else "conv_pw", self.group.width, 1)(y))
        return x + y if self.stride == 1 and inputs == self.group.width else y


class Stage(nn.Module):
    groups: tuple[Group, ...]
    head_width: int = 0  # The last stage ends with a wide 1x1 convolution.

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        for group in self.groups:
            for index in range(group.depth):
                stride = 1 if index else group.stride
                x = Block(group, stride, name=f"blocks_{group.number}_{index}")(x, layers)
        if self.head_width:
            x = nn.silu(layers.norm("bn2")(layers.conv("conv_head", self.head_width, 1)(x)))
        return x


def efficientnet(number: int) -> tuple[nn.Module, ...]:
    wider, deeper = _SCALES[number]

    def widened(width: int) -> int:
        """To the nearest multiple of eight that loses less than a tenth."""
        nearest = int(width * wider + 4) // 8 * 8
        return nearest + 8 * (nearest < 0.9 * width * wider)

    def scaled(group: Group) -> Group:
        return group._replace(width=widened(group.width), depth=math.ceil(group.depth * deeper))

    return Stem(widened(32), parent=None), *(
        Stage(tuple(map(scaled, groups)), widened(1280) * (groups is _STAGES[-1]), parent=None)
        for groups in _STAGES
    )

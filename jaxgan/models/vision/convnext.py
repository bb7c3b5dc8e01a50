"""ConvNeXt (Liu et al., arXiv 2201.03545)."""

from collections.abc import Sequence

import flax.linen as nn
import jax

from jaxgan.models.vision.stages import Layers, layer_norm


def _patches(name: str, width: int, size: int, layers: Layers) -> nn.Conv:
    return nn.Conv(width, (size, size), size, "VALID", dtype=layers.dtype, name=name)


class Stem(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        return layer_norm("stem_1", layers.dtype)(_patches("stem_0", self.width, 4, layers)(x))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        width, dtype = x.shape[-1], layers.dtype
        y = layer_norm("norm", dtype)(layers.depthwise("conv_dw", width, 7, use_bias=True)(x))
        y = nn.gelu(nn.Dense(4 * width, dtype=dtype, name="mlp_fc1")(y), approximate=False)
        y = nn.Dense(width, dtype=dtype, name="mlp_fc2")(y)
        return x + y * self.param("gamma", nn.initializers.constant(1e-6), (width,)).astype(dtype)


class Stage(nn.Module):
    number: int  # From 0. Each after the first halves the size and doubles the width.
    depth: int
    is_last: bool

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        name = f"stages_{self.number}"
        if self.number:
            x = layer_norm(f"{name}_downsample_0", layers.dtype)(x)
            x = _patches(f"{name}_downsample_1", 2 * x.shape[-1], 2, layers)(x)
        for index in range(self.depth):
            x = Block(name=f"{name}_blocks_{index}")(x, layers)
        if self.is_last:
            x = layer_norm("head_norm", layers.dtype)(x.mean(axis=(1, 2), keepdims=True))
        return x


def convnext(width: int, depths: Sequence[int]) -> tuple[nn.Module, ...]:
    return Stem(width, parent=None), *(
        Stage(n, depth, n == len(depths) - 1, parent=None) for n, depth in enumerate(depths)
    )

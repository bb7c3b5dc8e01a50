"""DenseNet-BC (Huang et al., arXiv 1608.06993)."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.vision.stages import Layers, Stem

_GROWTH = 32


class DenseLayer(nn.Module):
    """Appends new channels to all that came before."""

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        y = layers.conv("conv1", 4 * _GROWTH, 1)(nn.relu(layers.norm("norm1")(x)))
        y = layers.conv("conv2", _GROWTH, 3)(nn.relu(layers.norm("norm2")(y)))
        return jnp.concatenate([x, y], axis=-1)


class Transition(nn.Module):
    """Halves the size and the width."""

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        x = nn.relu(layers.norm("norm")(x))
        # Pooling commutes with a 1x1 convolution, and going first quarters that one's work.
        return layers.conv("conv", x.shape[-1] // 2, 1)(nn.avg_pool(x, (2, 2), (2, 2)))


class Stage(nn.Module):
    number: int  # From 1.
    depth: int
    last: bool

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        for index in range(1, self.depth + 1):
            x = DenseLayer(name=f"features_denseblock{self.number}_denselayer{index}")(x, layers)
        if self.last:
            return nn.relu(layers.norm("features_norm5")(x))
        return Transition(name=f"features_transition{self.number}")(x, layers)


def densenet(depths: Sequence[int]) -> tuple[nn.Module, ...]:
    stem = Stem("features_conv0", "features_norm0", parent=None)
    last = len(depths)
    return stem, *(Stage(n, depth, n == last, parent=None) for n, depth in enumerate(depths, 1))

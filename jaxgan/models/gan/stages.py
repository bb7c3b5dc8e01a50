"""The plan of a network that has one stage for each resolution, as StyleGAN2 and R3GAN do."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.gan.sizes import Pyramid


@dataclasses.dataclass(frozen=True)
class Stages:
    pyramid: Pyramid
    channel_base: int
    channel_max: int
    dtype: Any = jnp.float32
    form: str = "literal"
    remat: bool = False

    @property
    def resolutions(self) -> list[int]:
        return self.pyramid.resolutions

    def width(self, resolution: int) -> int:
        return min(self.channel_base // resolution, self.channel_max)

    def dtype_at(self, resolution: int) -> Any:
        """Only the four largest stages may use reduced precision, and never the first."""
        return self.dtype if resolution >= max(self.resolutions[-1] // 8, 8) else jnp.float32

    def lifted(self, block: Any) -> Any:
        """The class `block`, recomputed in the backward pass if `remat` is set."""
        return nn.remat(block) if self.remat else block


def normal(deviation: float = 1.0) -> nn.initializers.Initializer:
    def draw(key: jax.Array, shape: Any, *_: Any) -> jax.Array:
        # Drawn flat: random bits of higher rank take several times as long to compile.
        return deviation * jax.random.normal(key, (math.prod(shape),)).reshape(shape)

    return draw

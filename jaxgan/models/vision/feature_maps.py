"""A frozen ResNet's early feature maps, in the forms that make their gradients cheap."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.models.conv import convolutions, folding
from jaxgan.models.vision.backbones import backbone
from jaxgan.models.vision.stages import Backbone, Layers

STRIDE = 16  # Of the last map. It must divide the images' sides.
STAGES = 4  # The stem and three more. The fifth sees what an image is, not how it looks.
_NATIVE_SIDE = 16  # From this side up, a CPU's own convolution is as quick as Winograd's.


def early_maps(
    name: str, variables: Any, images: jax.Array, layers: Layers, stages: int = STAGES
) -> Any:
    """The outputs of the stem and the next stages, from normalised images."""

    def run(network: Backbone, x: jax.Array) -> list[jax.Array]:
        maps = [x]
        for stage in network.stages[:stages]:
            maps.append(stage(maps[-1], layers))
        return maps[1:]

    return backbone(name, layers.dtype).apply(variables, images, method=run)


def feature_maps(
    name: str, variables: Any, images: jax.Array, dtype: Any, form: str, count: int
) -> Any:
    """The first `count` of the maps at a quarter, an eighth and a sixteenth of the images' size."""
    layers = (_CpuLayers if form == "products" else Layers)(dtype, train=False)
    return early_maps(name, variables, images, layers, count + 1)[1:]


def used_variables(variables: Any, count: int) -> Any:
    """Those of a whole backbone's variables that `feature_maps` reads."""
    stages = [f"stages_{index}" for index in range(count + 1)]
    return {kind: {name: tree[name] for name in stages} for kind, tree in variables.items()}


@dataclasses.dataclass(frozen=True)
class _CpuLayers(Layers):
    """Autodiff turns a stride into a map full of zeros, which a CPU multiplies. These have none."""

    def conv(
        self, name: str, width: int, size: int, stride: int = 1, use_bias: bool = False
    ) -> nn.Conv:
        operation = _convolve if stride == 1 else _convolve_strided
        return self._conv(name, width, size, stride, use_bias, conv_general_dilated=operation)

    def max_pool(self, x: jax.Array) -> jax.Array:
        n, height, width, channels = x.shape
        cells = x.reshape(n, height // 2, 2, width // 2, 2, channels)
        # The map comes from a ReLU, so padding it with zeros changes no maximum.
        above = jnp.pad(cells[:, :-1, 1], ((0, 0), (1, 0), (0, 0), (0, 0), (0, 0)))
        rows = functools.reduce(jnp.maximum, (above, cells[:, :, 0], cells[:, :, 1]))
        left = jnp.pad(rows[:, :, :-1, 1], ((0, 0), (0, 0), (1, 0), (0, 0)))
        return functools.reduce(jnp.maximum, (left, rows[:, :, :, 0], rows[:, :, :, 1]))


def _convolve(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    is_large = len(kernel) == 3 and max(x.shape[1:3]) >= _NATIVE_SIDE
    return folding.convolve(x, kernel, "literal" if is_large else "products")


def _convolve_strided(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    if len(kernel) == 1:
        return x[:, ::2, ::2] @ kernel[0, 0]
    if len(kernel) == 3:
        return convolutions.over_odd_cells(jnp.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0))), kernel)
    # The stem's 7x7 kernel is a 4x4 one over cells of 2x2 pixels.
    n, height, width, channels = x.shape
    cells = x.reshape(n, height // 2, 2, width // 2, 2 * channels).swapaxes(2, 3)
    taps = jnp.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0))).reshape(4, 2, 4, 2 * channels, -1)
    return convolutions.native(
        jax.lax.collapse(cells, 3), jax.lax.collapse(taps.swapaxes(1, 2), 2, 4), ((2, 1), (2, 1))
    )

"""The Vision Transformer (arXiv 2010.11929), with LayerScale as in DINOv2 (arXiv 2304.07193)."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.vision.stages import Layers, layer_norm

HEAD_WIDTH = 64
PATCH = 14
GRID = 37  # The side of the stored position embeddings, in patches.

_embedding_init = nn.initializers.truncated_normal(0.02)


class LayerScale(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return x * self.param("gain", nn.initializers.ones, x.shape[-1:]).astype(x.dtype)


class Block(nn.Module):
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        dense = functools.partial(nn.Dense, dtype=self.dtype)
        y = layer_norm("norm1", self.dtype)(x)
        query, key, value = (
            dense(width, name=name)(y).reshape(*y.shape[:2], -1, HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        y = nn.dot_product_attention(query, key, value).reshape(x.shape)
        x += LayerScale(name="layer_scale1")(dense(width, name="output")(y))
        y = dense(4 * width, name="fc1")(layer_norm("norm2", self.dtype)(x))
        y = dense(width, name="fc2")(nn.gelu(y, approximate=False))
        return x + LayerScale(name="layer_scale2")(y)


class ViT(nn.Module):
    """From normalised NHWC images of any size to the class token's features, in float32."""

    width: int
    depth: int
    patch: int = PATCH
    grid: int = GRID
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        x = _tokens(self, images, self.dtype)
        for index in range(self.depth):
            x = Block(self.dtype, name=f"layer_{index}")(x)
        return layer_norm("layernorm", jnp.float32)(x[:, 0])


class Stem(nn.Module):
    width: int
    patch: int = PATCH
    grid: int = GRID

    @nn.compact
    def __call__(self, images: jax.Array, layers: Layers) -> jax.Array:
        return _tokens(self, images, layers.dtype)


class Stage(nn.Module):
    blocks: range
    is_last: bool

    @nn.compact
    def __call__(self, x: jax.Array, layers: Layers) -> jax.Array:
        for index in self.blocks:
            x = Block(layers.dtype, name=f"layer_{index}")(x)
        return layer_norm("layernorm", jnp.float32)(x[:, :1, None]) if self.is_last else x


def vit(width: int, depth: int) -> tuple[nn.Module, ...]:
    """`ViT` as a backbone's five stages, whose last map is the class token."""
    share = depth // 4
    return Stem(width, parent=None), *(
        Stage(range(n * share, (n + 1) * share), is_last=n == 3, parent=None) for n in range(4)
    )


def _tokens(owner: ViT | Stem, images: jax.Array, dtype: Any) -> jax.Array:
    """The class token and the patches, with their positions. `owner` gets the parameters."""
    size, grid = (owner.patch, owner.patch), owner.grid
    x = nn.Conv(owner.width, size, size, "VALID", dtype=dtype, name="patches")(images)
    count, rows, columns, width = x.shape
    token = owner.param("cls_token", _embedding_init, (1, 1, width))
    positions = owner.param("position_embeddings", _embedding_init, (1, 1 + grid**2, width))
    x += jnp.einsum(
        "yi,xj,ijc->yxc",
        _bicubic(grid, rows),
        _bicubic(grid, columns),
        positions[0, 1:].reshape(grid, grid, width),
    )
    token = jnp.broadcast_to(token + positions[:, :1], (count, 1, width))
    return jnp.concatenate([token, x.reshape(count, -1, width)], axis=1, dtype=dtype)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The [new, old] matrix of PyTorch's bicubic resizing, which the weights were trained with.

    Unlike `jax.image.resize`, it has a = -0.75, repeats the edges and does not antialias.
    """
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)

"""The Vision Transformer (arXiv 2010.11929), with LayerScale as in DINOv2 (arXiv 2304.07193)."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

HEAD_WIDTH = 64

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
        y = _norm("norm1", self.dtype)(x)
        query, key, value = (
            dense(width, name=name)(y).reshape(*y.shape[:2], -1, HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        y = nn.dot_product_attention(query, key, value).reshape(x.shape)
        x += LayerScale(name="layer_scale1")(dense(width, name="output")(y))
        y = dense(4 * width, name="fc1")(_norm("norm2", self.dtype)(x))
        y = dense(width, name="fc2")(nn.gelu(y, approximate=False))
        return x + LayerScale(name="layer_scale2")(y)


class ViT(nn.Module):
    """From normalised NHWC images of any size to the class token's features, in float32."""

    width: int
    depth: int
    patch: int = 14
    grid: int = 37  # The side of the stored position embeddings, in patches.
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        size = self.patch, self.patch
        x = nn.Conv(self.width, size, size, "VALID", dtype=self.dtype, name="patches")(images)
        count, rows, columns, width = x.shape
        token = self.param("cls_token", _embedding_init, (1, 1, width))
        positions = self.param("position_embeddings", _embedding_init, (1, 1 + self.grid**2, width))
        x += jnp.einsum(
            "yi,xj,ijc->yxc",
            _bicubic(self.grid, rows),
            _bicubic(self.grid, columns),
            positions[0, 1:].reshape(self.grid, self.grid, width),
        )
        token = jnp.broadcast_to(token + positions[:, :1], (count, 1, width))
        x = jnp.concatenate([token, x.reshape(count, -1, width)], axis=1, dtype=self.dtype)
        for index in range(self.depth):
            x = Block(self.dtype, name=f"layer_{index}")(x)
        return _norm("layernorm", jnp.float32)(x[:, 0])


def _norm(name: str, dtype: Any) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, dtype=dtype, name=name)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The [new, old] matrix of PyTorch's bicubic resizing, which the weights were trained with.

    Unlike `jax.image.resize`, it has a = -0.75, repeats the edges and does not antialias.
    """
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)

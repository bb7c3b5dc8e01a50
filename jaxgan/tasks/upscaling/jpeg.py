"""What saving as JPEG does to one picture's pixels, at a quality that may be traced."""

import functools
import io

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
_LUMA_OFFSET = np.array([128, 0, 0])
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8)
_DCT = _COSINES / np.linalg.norm(_COSINES, axis=1, keepdims=True)


def compressed(picture: jax.Array, quality: jax.Array) -> jax.Array:
    """Grey or RGB, from 0 to 1. Colour is kept at half the size, as most encoders keep it."""
    height, width, channels = picture.shape
    pixels = jnp.pad(
        255 * picture.clip(0, 1), ((0, -height % 16), (0, -width % 16), (0, 0)), "edge"
    )
    factor = jnp.where(quality < 50, 50 / quality, 2 - quality / 50)
    luma_steps, colour_steps = jnp.floor(_tables() * factor + 0.5).clip(1, 255)
    if channels == 1:
        pixels = _quantised(pixels - 128, luma_steps) + 128
    else:
        planes = jnp.matmul(pixels, _TO_YCBCR.T, precision="highest") - _LUMA_OFFSET
        h, w, _ = planes.shape
        colours = planes[..., 1:].reshape(h // 2, 2, w // 2, 2, 2).mean(axis=(1, 3))
        colours = jax.image.resize(_quantised(colours, colour_steps), (h, w, 2), "linear")
        planes = jnp.concatenate([_quantised(planes[..., :1], luma_steps), colours], axis=-1)
        pixels = jnp.matmul(planes + _LUMA_OFFSET, np.linalg.inv(_TO_YCBCR).T, precision="highest")
    return (pixels[:height, :width] / 255).clip(0, 1)


def _quantised(planes: jax.Array, steps: jax.Array) -> jax.Array:
    h, w, channels = planes.shape
    blocks = planes.reshape(h // 8, 8, w // 8, 8, channels)
    waves = jnp.einsum("ui,yixjc,vj->yxcuv", _DCT, blocks, _DCT, precision="highest")
    waves = jnp.round(waves / steps) * steps
    return jnp.einsum("ui,yxcuv,vj->yixjc", _DCT, waves, _DCT, precision="highest").reshape(
        planes.shape
    )


@functools.cache
def _tables() -> np.ndarray:
    """The standard's steps for luma and for colour, which are libjpeg's at quality 50."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=50)
    return np.reshape([*Image.open(file).quantization.values()], (2, 8, 8))  # type: ignore[attr-defined]

"""The Inception v3 of 2015-12-05, whose features define published FIDs and Inception scores.

Layers are named as in the weights file of pytorch-fid and torch-fidelity. The network differs
from later Inception v3 models in its 1008 logits, its resizing and its pooling.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

INPUT_SIZE = 299
CLASSES = 1008

_ROW, _COLUMN = (1, 7), (7, 1)


class Inception(nn.Module):
    """From RGB images of any size in [0, 255], gives 2048 pooled features and the logits."""

    @nn.compact
    def __call__(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = (resize_like_tf1(images.astype(jnp.float32), INPUT_SIZE) - 128) / 128
        x = Unit(32, (3, 3), stride=2, padding="VALID", name="Conv2d_1a_3x3")(x)
        x = Unit(32, (3, 3), padding="VALID", name="Conv2d_2a_3x3")(x)
        x = _halve(Unit(64, (3, 3), name="Conv2d_2b_3x3")(x))
        x = Unit(80, name="Conv2d_3b_1x1")(x)
        x = _halve(Unit(192, (3, 3), padding="VALID", name="Conv2d_4a_3x3")(x))
        for letter, pool_width in zip("bcd", (32, 64, 64), strict=True):
            x = Block35(pool_width, name=f"Mixed_5{letter}")(x)
        x = Reduce35(name="Mixed_6a")(x)
        for letter, width in zip("bcde", (128, 160, 160, 192), strict=True):
            x = Block17(width, name=f"Mixed_6{letter}")(x)
        x = Reduce17(name="Mixed_7a")(x)
        x = Block8(_local_mean, name="Mixed_7b")(x)
        x = Block8(_local_max, name="Mixed_7c")(x)
        features = x.mean(axis=(1, 2))
        # The Inception score has always been taken without this layer's bias.
        return features, nn.Dense(CLASSES, use_bias=False, name="fc")(features)


class Unit(nn.Module):
    width: int
    window: tuple[int, int] = (1, 1)
    stride: int = 1
    padding: str = "SAME"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        conv = nn.Conv(
            self.width, self.window, self.stride, self.padding, use_bias=False, name="conv"
        )
        return nn.relu(nn.BatchNorm(use_running_average=True, epsilon=1e-3, name="bn")(conv(x)))


class Block35(nn.Module):
    """Blocks are named after the side of their input."""

    pool_width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _join(
            Unit(64, name="branch1x1")(x),
            _chain("branch5x5", x, (48,), (64, (5, 5))),
            _chain("branch3x3dbl", x, (64,), (96, (3, 3)), (96, (3, 3))),
            Unit(self.pool_width, name="branch_pool")(_local_mean(x)),
        )


class Reduce35(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _join(
            Unit(*_halving(384), name="branch3x3")(x),
            _chain("branch3x3dbl", x, (64,), (96, (3, 3)), _halving(96)),
            _halve(x),
        )


class Block17(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        point, row, column = (self.width,), (self.width, _ROW), (self.width, _COLUMN)
        return _join(
            Unit(192, name="branch1x1")(x),
            _chain("branch7x7", x, point, row, (192, _COLUMN)),
            _chain("branch7x7dbl", x, point, column, row, column, (192, _ROW)),
            Unit(192, name="branch_pool")(_local_mean(x)),
        )


class Reduce17(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _join(
            _chain("branch3x3", x, (192,), _halving(320)),
            _chain("branch7x7x3", x, (192,), (192, _ROW), (192, _COLUMN), _halving(192)),
            _halve(x),
        )


class Block8(nn.Module):
    pool: Callable[[jax.Array], jax.Array]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        single = _chain("branch3x3", x, (384,))
        double = _chain("branch3x3dbl", x, (448,), (384, (3, 3)))
        return _join(
            Unit(320, name="branch1x1")(x),
            Unit(384, (1, 3), name="branch3x3_2a")(single),
            Unit(384, (3, 1), name="branch3x3_2b")(single),
            Unit(384, (1, 3), name="branch3x3dbl_3a")(double),
            Unit(384, (3, 1), name="branch3x3dbl_3b")(double),
            Unit(192, name="branch_pool")(self.pool(x)),
        )


def resize_like_tf1(images: jax.Array, size: int) -> jax.Array:
    """Bilinear, with pixel i taken at i * old / new: no half-pixel shift and no antialiasing."""
    _, height, width, _ = images.shape
    rows, columns = _interpolation(height, size), _interpolation(width, size)
    return jnp.einsum("nhwc,ih,jw->nijc", images, rows, columns, precision="highest")


def _interpolation(old: int, new: int) -> np.ndarray:
    positions = np.arange(new, dtype=np.float32) * np.float32(old / new)
    gaps = np.minimum(positions, old - 1)[:, None] - np.arange(old, dtype=np.float32)
    return np.maximum(1 - np.abs(gaps), 0)


def _chain(name: str, x: jax.Array, *units: tuple) -> jax.Array:
    """Applies units NAME_1, NAME_2, ..., each given by its arguments."""
    for number, arguments in enumerate(units, start=1):
        x = Unit(*arguments, name=f"{name}_{number}")(x)
    return x


def _halving(width: int) -> tuple:
    return width, (3, 3), 2, "VALID"


def _join(*branches: jax.Array) -> jax.Array:
    return jnp.concatenate(branches, axis=-1)


def _halve(x: jax.Array) -> jax.Array:
    return nn.max_pool(x, (3, 3), strides=(2, 2))


def _local_mean(x: jax.Array) -> jax.Array:
    return nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=False)


def _local_max(x: jax.Array) -> jax.Array:
    return nn.max_pool(x, (3, 3), padding="SAME")

"""Resampling by two with the filter [1, 3, 3, 1] / 8, with zeros outside the map.

Each is written as sums of shifted copies. A depthwise convolution would leave the MXU idle.
"""

import functools

import jax
import jax.numpy as jnp


def blur(x: jax.Array, margin: int) -> jax.Array:
    """Filters `x` inside a margin of zeros. Each side changes by 2 * margin - 3."""
    for axis in (1, 2):
        x = _filter(*_shifts(x, axis, margin, 4))
    return x


def upsample(x: jax.Array) -> jax.Array:
    for axis in (1, 2):
        before, here, after = _shifts(x, axis, 1, 3)
        woven = jnp.stack([0.25 * before + 0.75 * here, 0.75 * here + 0.25 * after], axis + 1)
        x = jax.lax.collapse(woven, axis, axis + 2)
    return x


def downsample(x: jax.Array) -> jax.Array:
    n, height, width, channels = x.shape
    halved = jax.ShapeDtypeStruct((n, height // 2, width // 2, channels), x.dtype)
    return jax.linear_transpose(upsample, halved)(x / 4)[0]


def _filter(a: jax.Array, b: jax.Array, c: jax.Array, d: jax.Array) -> jax.Array:
    return 0.125 * (a + d) + 0.375 * (b + c)


def _shifts(x: jax.Array, axis: int, margin: int, count: int) -> list[jax.Array]:
    x = jnp.pad(x, [(margin, margin) if each == axis else (0, 0) for each in range(x.ndim)])
    part = functools.partial(jax.lax.slice_in_dim, x, axis=axis)
    return [part(start, x.shape[axis] - count + 1 + start) for start in range(count)]

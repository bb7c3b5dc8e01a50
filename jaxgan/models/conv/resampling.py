"""Resampling by two with the filter [1, 3, 3, 1] / 8, with zeros outside the map.

Each is written as sums of shifted copies. A depthwise convolution would leave the MXU idle. A GPU
is bound by its memory, so in its form both axes are filtered in one pass, for twice the sums.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

_TAPS = (0.125, 0.375, 0.375, 0.125)
# The weights of three neighbours in the two pixels that the middle one becomes.
_DOUBLING = np.array([[0.25, 0.0], [0.75, 0.75], [0.0, 0.25]], np.float32)


def blur(x: jax.Array, margin: int, form: str) -> jax.Array:
    """Filters `x` inside a margin of zeros. Each side changes by 2 * margin - 3."""
    if form == "transposed":
        return _blur_at_once(x, margin)
    for axis in (1, 2):
        x = _filter(*_shifts(x, axis, margin, 4))
    return x


def upsample(x: jax.Array, form: str) -> jax.Array:
    if form == "transposed":
        return _upsample_at_once(x)
    for axis in (1, 2):
        before, here, after = _shifts(x, axis, 1, 3)
        woven = jnp.stack([0.25 * before + 0.75 * here, 0.75 * here + 0.25 * after], axis + 1)
        x = jax.lax.collapse(woven, axis, axis + 2)
    return x


def downsample(x: jax.Array, form: str) -> jax.Array:
    if form == "transposed":
        return _downsample_at_once(x)
    n, height, width, channels = x.shape
    halved = jax.ShapeDtypeStruct((n, height // 2, width // 2, channels), x.dtype)
    return jax.linear_transpose(functools.partial(upsample, form=form), halved)(x / 4)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _blur_at_once(x: jax.Array, margin: int) -> jax.Array:
    return _filter_at_once(x, margin, stride=1)


@jax.custom_vjp
def _downsample_at_once(x: jax.Array) -> jax.Array:
    return _filter_at_once(x, margin=1, stride=2)


@jax.custom_vjp
def _upsample_at_once(x: jax.Array) -> jax.Array:
    n, h, w, channels = x.shape
    first, *others = (
        _window(x, 1 - i, 1 - j, h, w)[:, :, None, :, None]
        * np.outer(_DOUBLING[i], _DOUBLING[j])[:, None, :, None]
        for i, j in np.ndindex(3, 3)
    )
    return sum(others, first).astype(x.dtype).reshape(n, 2 * h, 2 * w, channels)


# Each backward pass is one of the three again. Autodiff's own would make a pass for each axis.
_blur_at_once.defvjp(
    lambda x, margin: (_blur_at_once(x, margin), None),
    lambda margin, _, gradient: (_blur_at_once(gradient, 3 - margin),),
)
_downsample_at_once.defvjp(
    lambda x: (_downsample_at_once(x), None), lambda _, gradient: (_upsample_at_once(gradient) / 4,)
)
_upsample_at_once.defvjp(
    lambda x: (_upsample_at_once(x), None), lambda _, gradient: (_downsample_at_once(gradient) * 4,)
)


def _filter_at_once(x: jax.Array, margin: int, stride: int) -> jax.Array:
    h, w = (side + 2 * margin - 3 for side in x.shape[1:3])

    def every(x: jax.Array) -> jax.Array:
        return jax.lax.slice(x, (0, 0, 0, 0), x.shape, (1, stride, stride, 1))

    first, *others = (
        _TAPS[i] * _TAPS[j] * every(_window(x, margin - i, margin - j, h, w))
        for i, j in np.ndindex(4, 4)
    )
    return sum(others, first).astype(x.dtype)


def _window(x: jax.Array, down: int, right: int, height: int, width: int) -> jax.Array:
    """`x` in float32, moved by so many pixels on a ground of zeros of that size."""
    rows, columns = (down, height - x.shape[1] - down, 0), (right, width - x.shape[2] - right, 0)
    moved = jax.lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), rows, columns, (0, 0, 0)])
    return moved.astype(jnp.float32)


def _filter(a: jax.Array, b: jax.Array, c: jax.Array, d: jax.Array) -> jax.Array:
    return 0.125 * (a + d) + 0.375 * (b + c)


def _shifts(x: jax.Array, axis: int, margin: int, count: int) -> list[jax.Array]:
    x = jnp.pad(x, [(margin, margin) if each == axis else (0, 0) for each in range(x.ndim)])
    part = functools.partial(jax.lax.slice_in_dim, x, axis=axis)
    return [part(start, x.shape[axis] - count + 1 + start) for start in range(count)]

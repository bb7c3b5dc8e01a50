"""Cutting NHWC maps into square tiles, and joining tiles into maps.

Tiles are stacked as [row in the tile, column in the tile, image, tile's row, tile's column,
channel]. With `overlap`, a tile also holds the ring of pixels around it, which is zero outside the
map. `join` adds up what overlaps, so each function is the other's transpose.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def cut(x: jax.Array, side: int, overlap: bool) -> jax.Array:
    n, h, w, channels = x.shape
    x = jax.lax.optimization_barrier(x)  # Or XLA computes `x` anew for each line that is moved.
    tiles = x.reshape(n, h // side, side, w // side, side, channels).transpose(2, 4, 0, 1, 3, 5)
    for axis in (0, 1) if overlap else ():
        before, after = _move(tiles, axis, side - 1, by=1), _move(tiles, axis, 0, by=-1)
        tiles = jnp.concatenate([before, tiles, after], axis)
    return tiles


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def join(tiles: jax.Array, side: int, overlap: bool) -> jax.Array:
    for axis in (0, 1) if overlap else ():
        last = _move(tiles, axis, 0, by=-1, margins=(side - 1, 0))
        first = _move(tiles, axis, side + 1, by=1, margins=(0, side - 1))
        tiles = jax.lax.slice_in_dim(tiles, 1, side + 1, axis=axis) + first + last
    _, _, n, rows, columns, channels = tiles.shape
    return tiles.transpose(2, 3, 0, 4, 1, 5).reshape(n, rows * side, columns * side, channels)


cut.defvjp(lambda x, *how: (cut(x, *how), None), lambda s, o, _, g: (join(g, s, o),))
join.defvjp(lambda x, *how: (join(x, *how), None), lambda s, o, _, g: (cut(g, s, o),))


def _move(
    tiles: jax.Array, axis: int, line: int, by: int, margins: tuple[int, int] = (0, 0)
) -> jax.Array:
    """One line of every tile, moved `by` tiles along `axis`, between margins of zeros."""
    padding = [(0, 0, 0)] * tiles.ndim
    padding[axis], padding[axis + 3] = (*margins, 0), (by, -by, 0)
    lines = jax.lax.slice_in_dim(tiles, line, line + 1, axis=axis)
    return jax.lax.pad(lines, np.zeros((), tiles.dtype), padding)

"""Taking a player's gradients, over parts of a batch if need be."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint

from jaxgan.devices import Tree
from jaxgan.tasks.base import Batch
from jaxgan.tasks.player import Player


def gradients_of(loss: Callable[[Player], tuple[jax.Array, Tree]], player: Player) -> Tree:
    """The gradients of a loss for the player's parameters, and what came with the loss."""
    return jax.grad(lambda params: loss(player.replace(params=params)), has_aux=True)(player.params)


def in_stored_layout(gradient: jax.Array) -> jax.Array:
    """Keeps the TPU compiler from transposing the optimiser's state to suit a gradient, and back.

    Thinner kernels are stored in another order, and are slow to compute in this one.
    """
    if gradient.ndim == 4 and gradient.shape[2] % 128 == gradient.shape[3] % 128 == 0:
        return with_layout_constraint(gradient, Layout((0, 1, 2, 3)))
    return gradient


def accumulate(
    function: Callable[[Batch, jax.Array], Tree], batch: Batch, key: jax.Array, count: int
) -> Tree:
    """Gradient accumulation: the mean of `function` over `count` equal parts of the batch."""
    if count == 1:
        return function(batch, key)
    # Each part takes every count-th row, so that no row changes device.
    parts = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)
    keys = jax.random.split(key, count)

    def add_share(total: jax.Array, part: jax.Array) -> jax.Array:
        # A module's own counters are whole numbers, and the same in every part.
        return total + (1 / count) * part if jnp.issubdtype(part.dtype, jnp.floating) else part

    def add(total: Tree, inputs: tuple[Batch, jax.Array]) -> tuple[Tree, None]:
        return jax.tree.map(add_share, total, function(*inputs)), None

    shapes = jax.eval_shape(function, jax.tree.map(lambda x: x[0], parts), key)
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), (parts, keys))[0]

"""A pool of earlier fakes, which are half of those that a critic sees (Shrivastava, 2017)."""

import jax
import jax.numpy as jnp

from jaxgan.tasks.player import Player


def empty(size: int, shape: tuple[int, ...]) -> Player:
    return Player({}, {"images": jnp.zeros((size, *shape)), "count": jnp.int32(0)})


def exchange(pool: Player, fakes: jax.Array, key: jax.Array) -> tuple[Player, jax.Array]:
    """The next pool, and what the critic sees.

    Until it is full, it keeps every fake. Then each is swapped for a random one half of the time.
    Products stand in for indexing, so that no device needs another's rows.
    """
    held, count = pool.stats["images"], pool.stats["count"]
    size, rows = len(held), jnp.arange(len(fakes))
    coin_key, slot_key = jax.random.split(key)
    fills = count + rows < size
    slots = jnp.where(fills, count + rows, jax.random.randint(slot_key, rows.shape, 0, size))
    # A slot that this very batch fills has nothing to give yet.
    swaps = ~fills & jax.random.bernoulli(coin_key, shape=rows.shape) & (slots < count)
    chosen = (slots[:, None] == jnp.arange(size)) & (fills | swaps)[:, None]
    # Of several rows that choose one slot, the last is kept.
    last = jnp.where(chosen, rows[:, None], -1).max(axis=0)
    writes = rows[:, None] == last

    def product(weights: jax.Array, images: jax.Array) -> jax.Array:
        return jnp.tensordot(weights.astype(images.dtype), images, 1, precision="highest")

    seen = jnp.where(swaps[:, None, None, None], product(chosen, held), fakes)
    held = jnp.where((last >= 0)[:, None, None, None], product(writes.T, fakes), held)
    return pool.with_stats({"images": held, "count": jnp.minimum(count + len(fakes), size)}), seen

"""An energy that draws each fake's features to real ones, and pushes them from other fakes'.

Heads judge patches wherever they lie, so a generator can satisfy them with one good picture for
each class. The energy distance (Székely, 2003) is least where fakes vary as real images do. Here
a soft minimum takes the place of its mean over neighbours, so that near ones count most, as in
drifting models. A small batch has few neighbours, so they come from a queue.
"""

import jax
import jax.numpy as jnp

from jaxgan.devices import Tree
from jaxgan.tasks.base import Metrics, Weights
from jaxgan.tasks.gan.terms.heads import FeatureCritic, Maps
from jaxgan.tasks.gan.terms.term import Context, Term

_QUEUE = 128
_NEWCOMERS = 16  # At most, from each batch, so that a larger slice exchanges no more.
_TEMPERATURES = (0.05, 0.2)  # As shares of the mean distance to real features.
_FINE, _COARSE = 8, 2  # Places along a side.
# The queue holds whole numbers: half the bytes, and `accumulate` does not average them.
_UNIT = 256


def term(weight: float, heads: FeatureCritic) -> Term:
    def rows(step: Context, maps: list[Maps]) -> Tree:
        real, fake = map(_pooled, maps)
        return {"real": real, "fake": fake, "members": step.labels[None] + 1}  # 0 is for none.

    def empty_queue(step: Context) -> Weights:
        def zeros(each: jax.ShapeDtypeStruct) -> jax.Array:
            return jnp.zeros((len(each), _QUEUE, *each.shape[2:]), each.dtype)

        shapes = jax.eval_shape(lambda: _stored(rows(step, heads.maps(step))))
        return {"queue": jax.tree.map(zeros, shapes)}

    def loss(step: Context) -> tuple[jax.Array, Metrics, Tree]:
        batch, queue = rows(step, step.once(heads.maps)), step.state["energy"].stats["queue"]
        same_class = queue["members"] == batch["members"].T
        parts = [
            energy(fake, queue["real"][name] / _UNIT, queue["fake"][name] / _UNIT, same_class)
            for name, fake in batch["fake"].items()
        ]
        queue = jax.tree.map(_push, _stored(batch), queue)
        return jnp.stack(parts).sum(), {}, {"queue": queue}

    return Term("energy", weight, loss, "loss/generator_energy", empty_queue)


def energy(fake: jax.Array, real: jax.Array, others: jax.Array, compared: jax.Array) -> jax.Array:
    """How much nearer each fake lies to `others` than to `real`, on average.

    Features are [places, rows, channels]. `compared` says which of their rows each fake may meet.
    """
    to_real, to_others = _distances(fake, real), _distances(fake, others)
    pairs = jnp.maximum(compared.sum(), 1) * len(to_real)
    usual = jax.lax.stop_gradient(jnp.sum(to_real, where=compared) / pairs) + 1e-6
    # A fake with no neighbours meets every row, which keeps it finite, and then counts for nothing.
    counts = compared.any(axis=1)
    compared |= ~counts[:, None]

    def soft_minimum(distances: jax.Array) -> jax.Array:
        widths = usual * jnp.float32(_TEMPERATURES)[:, None, None]
        return -widths * jax.nn.logsumexp(-distances / widths[..., None], -1, where=compared)

    return jnp.mean((soft_minimum(to_real) - soft_minimum(to_others)) * counts)


def _distances(first: jax.Array, second: jax.Array) -> jax.Array:
    """The RMS difference of each two rows at each place: [places, rows of first, of second]."""
    lengths = [jnp.square(x).sum(axis=-1) for x in (first, second)]
    products = jnp.einsum("pic,pjc->pij", first, second)
    squares = lengths[0][:, :, None] + lengths[1][:, None] - 2 * products
    return jnp.sqrt(jnp.maximum(squares, 0) / first.shape[-1] + 1e-3)


def _pooled(maps: Maps) -> dict[str, jax.Array]:
    """Each map on a fine grid, for its parts, and the last on a coarse one, for its layout."""

    def pool(x: jax.Array, side: int) -> jax.Array:
        shape = len(x), *(min(side, each) for each in x.shape[1:3]), x.shape[-1]
        pooled = jax.image.resize(x.astype(jnp.float32), shape, "linear", precision="default")
        return jax.lax.collapse(pooled, 1, 3).swapaxes(0, 1)

    fine = {f"map{index}": pool(each, _FINE) for index, each in enumerate(maps)}
    return fine | {"layout": pool(maps[-1], _COARSE)}


def _stored(rows: Tree) -> Tree:
    def first(x: jax.Array) -> jax.Array:
        # A product stands in for a slice, for which the devices would gather the whole batch.
        chosen = jnp.eye(min(x.shape[1], _NEWCOMERS), x.shape[1])
        taken = jnp.einsum("ni,pi...->pn...", chosen, x, precision="highest")
        if jnp.issubdtype(x.dtype, jnp.floating):
            return jnp.round(taken * _UNIT).astype(jnp.int16)
        return jnp.round(taken).astype(x.dtype)

    return jax.tree.map(first, rows)


def _push(new: jax.Array, held: jax.Array) -> jax.Array:
    return jnp.concatenate([new, held[:, : -new.shape[1]]], axis=1)

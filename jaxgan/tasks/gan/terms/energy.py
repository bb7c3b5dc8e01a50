"""The energy distance (Székely, 2003) between real and fake features, at each place in a map.

Heads judge patches wherever they lie, so a generator can satisfy them with one good picture for
each class. This loss draws each fake to the real images of its class and pushes it from the other
fakes, and its minimum is where both vary alike.
"""

import jax
import jax.numpy as jnp

from jaxgan.tasks.gan.terms.heads import FeatureCritic, in_groups
from jaxgan.tasks.gan.terms.term import Context, Term


def term(weight: float, heads: FeatureCritic) -> Term:
    def energy(step: Context) -> jax.Array:
        pairs = zip(*step.once(heads.maps), strict=True)
        return jnp.stack([energy_distance(a, b, step.labels) for a, b in pairs]).sum()

    return Term("energy", weight, energy, "loss/generator_energy")


def energy_distance(real: jax.Array, fake: jax.Array, labels: jax.Array) -> jax.Array:
    """Half the distance between two NHWC batches, less the part that depends on `real` alone.

    Both have `labels`. A row is not compared with its own, which it may be reconstructing.
    """
    grouped = in_groups(labels)
    pairs = (grouped[:, :, None] == grouped[:, None]) & ~jnp.eye(grouped.shape[1], dtype=bool)
    terms = _distances(fake, real) - _distances(fake, fake) / 2
    return jnp.sum(terms, where=pairs) / jnp.maximum(pairs.sum(), 1)


def _distances(first: jax.Array, second: jax.Array) -> jax.Array:
    """For each two rows of a group, the mean over places of their features' RMS difference."""
    a, b = (in_groups(jax.lax.collapse(x, 1, 3)).swapaxes(1, 2) for x in (first, second))
    lengths = [jnp.square(x.astype(jnp.float32)).sum(axis=-1) for x in (a, b)]
    products = jnp.einsum("gpic,gpjc->gpij", a, b, preferred_element_type=jnp.float32)
    squares = lengths[0][..., :, None] + lengths[1][..., None, :] - 2 * products
    return jnp.sqrt(jnp.maximum(squares, 0) / a.shape[-1] + 1e-3).mean(axis=1)

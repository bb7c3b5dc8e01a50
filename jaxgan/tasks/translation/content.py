"""Terms that tie a result to its own input, where there is no target to tie it to."""

import jax
import jax.numpy as jnp

from jaxgan.tasks.gan.terms.heads import FeatureCritic
from jaxgan.tasks.gan.terms.term import Context, Term

_CELL = 8


def features(weight: float, heads: FeatureCritic) -> Term:
    """The squared error of the frozen network's map at an eighth of the size."""

    def error(step: Context) -> jax.Array:
        before, after = heads.maps_of(step, *step.pair.inputs), step.once(heads.maps)[1]
        return jnp.square(after[1] - before[1]).mean(dtype=jnp.float32)

    return Term("content", weight, error, "loss/generator_content")


def colours(weight: float) -> Term:
    """The absolute error of the means of 8 x 8 pixels, which keeps colours from inverting."""

    def error(step: Context) -> jax.Array:
        both = step.fake, *step.pair.inputs
        if both[0].shape != both[1].shape:  # Then only their brightness can be compared.
            both = tuple(each[..., :3].mean(axis=-1, keepdims=True) for each in both)
        n, h, w, channels = (change := both[0] - both[1]).shape
        cells = change[:, : h - h % _CELL, : w - w % _CELL]
        cells = cells.reshape(n, h // _CELL, _CELL, w // _CELL, _CELL, channels)
        return jnp.abs(cells.mean(axis=(2, 4))).mean()

    return Term("colours", weight, error, "loss/generator_colours")

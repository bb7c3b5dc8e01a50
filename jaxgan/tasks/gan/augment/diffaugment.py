"""The pipeline of DiffAugment (Zhao et al., 2020): colour, translation and cutout."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxgan.tasks.gan.augment.alpha import recoloured


def augment(
    images: jax.Array, key: jax.Array, kinds: Sequence[str], strength: jax.Array
) -> jax.Array:
    """Applies each of `kinds` to each image with probability `strength`."""
    if not kinds:
        return images
    draws = jax.random.uniform(key, (len(_KINDS), 4, len(images)))
    for (kind, change), (chance, *amounts) in zip(_KINDS.items(), draws, strict=True):
        if kind in kinds:
            images = jnp.where(_per_image(chance < strength), change(images, amounts), images)
    return images


def mirror(images: jax.Array, key: jax.Array) -> jax.Array:
    """Flips half of the images left to right."""
    chosen = jax.random.bernoulli(key, shape=(len(images),))
    return jnp.where(_per_image(chosen), images[:, :, ::-1], images)


def _colour(images: jax.Array, amounts: Sequence[jax.Array]) -> jax.Array:
    brightness, saturation, contrast = map(_per_image, amounts)

    def change(colours: jax.Array, alpha: jax.Array) -> jax.Array:
        colours += (brightness - 0.5) * alpha
        grey = colours.mean(axis=-1, keepdims=True)
        colours = grey + (colours - grey) * 2 * saturation
        mean = colours.mean(axis=(1, 2, 3), keepdims=True) * alpha
        return mean + (colours - mean) * (contrast + 0.5)

    return recoloured(images, change)


def _translation(images: jax.Array, amounts: Sequence[jax.Array]) -> jax.Array:
    """By up to an eighth of the side. Products stand in for gathers, which are slow on a TPU."""

    def shift(amount: jax.Array, side: int) -> jax.Array:
        reach = side // 8
        offsets = (amount * (2 * reach + 1)).astype(jnp.int32) - reach
        return jax.nn.one_hot(jnp.arange(side) + offsets[:, None], side)

    images = jnp.einsum("nyh,nhwc->nywc", shift(amounts[0], images.shape[1]), images)
    return jnp.einsum("nxw,nywc->nyxc", shift(amounts[1], images.shape[2]), images)


def _cutout(images: jax.Array, amounts: Sequence[jax.Array]) -> jax.Array:
    """Greys out a rectangle of half the sides."""
    rows, columns = (
        jnp.abs(jnp.arange(side) + 0.5 - amount[:, None] * side) < side / 4
        for amount, side in zip(amounts[:2], images.shape[1:3], strict=True)
    )
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], 0, images)


def _per_image(values: jax.Array) -> jax.Array:
    return values[:, None, None, None]


_KINDS = {"colour": _colour, "translation": _translation, "cutout": _cutout}

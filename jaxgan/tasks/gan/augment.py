"""Differentiable augmentation of what the critic sees (Zhao et al., 2020)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp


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
    images += brightness - 0.5
    grey = images.mean(axis=-1, keepdims=True)
    images = grey + (images - grey) * 2 * saturation
    mean = images.mean(axis=(1, 2, 3), keepdims=True)
    return mean + (images - mean) * (contrast + 0.5)


def _translation(images: jax.Array, amounts: Sequence[jax.Array]) -> jax.Array:
    """By up to an eighth of the side. Products stand in for gathers, which are slow on a TPU."""
    size = images.shape[1]
    reach = size // 8

    def shift(amount: jax.Array) -> jax.Array:
        offsets = (amount * (2 * reach + 1)).astype(jnp.int32) - reach
        return jax.nn.one_hot(jnp.arange(size) + offsets[:, None], size)

    images = jnp.einsum("nyh,nhwc->nywc", shift(amounts[0]), images)
    return jnp.einsum("nxw,nywc->nyxc", shift(amounts[1]), images)


def _cutout(images: jax.Array, amounts: Sequence[jax.Array]) -> jax.Array:
    """Greys out a square of half the side."""
    size = images.shape[1]
    rows, columns = (
        jnp.abs(jnp.arange(size) + 0.5 - amount[:, None] * size) < size / 4
        for amount in amounts[:2]
    )
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], 0, images)


def _per_image(values: jax.Array) -> jax.Array:
    return values[:, None, None, None]


_KINDS = {"colour": _colour, "translation": _translation, "cutout": _cutout}

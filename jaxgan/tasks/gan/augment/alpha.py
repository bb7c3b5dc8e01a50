"""Transparency, as the critic and its augmentation see it.

Colours are premultiplied by an alpha from 0 to 1. Zeros are then transparent, and the colour under
a transparent pixel can neither bleed into an edge nor tell the critic anything.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def premultiplied(images: jax.Array) -> jax.Array:
    """From straight RGBA in [-1, 1]. Images without an alpha channel stay as they are."""
    if images.shape[-1] != 4:
        return images
    alpha = (images[..., 3:] + 1) / 2
    return jnp.concatenate([images[..., :3] * alpha, alpha], axis=-1)


def recoloured(images: jax.Array, change: Callable[..., jax.Array]) -> jax.Array:
    """Applies `change(colours, alpha)`, and keeps the alpha."""
    if images.shape[-1] != 4:
        return change(images, 1.0)
    alpha = images[..., 3:]
    return jnp.concatenate([change(images[..., :3], alpha), alpha], axis=-1)

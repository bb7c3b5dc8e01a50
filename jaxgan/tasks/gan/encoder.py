"""Finds a z for each real image, so that the generator can be asked to reconstruct that image.

The encoder is probabilistic PCA (Tipping and Bishop, 1999) of thumbnails, less their class's mean.
Over the data, its draws have zero mean and unit covariance, as the z of a sample does. It is fitted
to the batches of the first steps, and then stays as it is.
"""

import math

import jax
import jax.numpy as jnp

from jaxgan.tasks.base import Weights
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.player import Player

_FITTING_BATCHES = 256
_THUMBNAIL_SIDE = 16
_MOST_COMPONENTS = 64
_RIDGE = 1e-5  # Keeps the axes defined for images that are all alike.


def initial_variables(key: jax.Array, channels: int, classes: int, z_dim: int) -> Weights:
    values = _THUMBNAIL_SIDE**2 * channels
    components = min(z_dim, _MOST_COMPONENTS)
    axes = jax.random.normal(key, (values, components)) / math.sqrt(values)
    params = {"axes": axes, "means": jnp.zeros((classes, values))}
    # Each is a share of the thumbnails' whole variance, which is `variance`.
    params |= {"shares": jnp.zeros(components), "variance": jnp.float32(1)}
    sums = {"batches": jnp.int32(0), "counts": jnp.zeros(classes)}
    sums |= {"values": jnp.zeros((classes, values)), "products": jnp.zeros((values, values))}
    return {"params": params, "sums": sums}


def fit(encoder: Player, images: jax.Array, labels: jax.Array) -> Player:
    """Takes in one more batch, unless the encoder has had all that it needs."""
    wanted = encoder.stats["sums"]["batches"] < _FITTING_BATCHES
    return jax.lax.cond(wanted, _fit, lambda encoder, *_: encoder, encoder, images, labels)


def encode(
    encoder: Player, images: jax.Array, labels: jax.Array, z: jax.Array, noise: float
) -> jax.Array:
    """A draw from the posterior of each image's z, with `z` as its randomness.

    `noise` is PCA's noise variance, as a share of the whole. An axis with far more is passed on
    nearly exactly, and one with far less is left to chance.
    """
    params, count = encoder.params, len(encoder.params["shares"])
    centred = _thumbnails(images) - params["means"][labels]
    totals = params["shares"] + noise
    mean = centred @ params["axes"] * jax.lax.rsqrt(totals * params["variance"])
    drawn = mean + jnp.sqrt(noise / totals) * z[:, :count]
    return jnp.concatenate([drawn, z[:, count:]], axis=1)


def _fit(encoder: Player, images: jax.Array, labels: jax.Array) -> Player:
    before, x = encoder.stats["sums"], _thumbnails(images)
    members = jax.nn.one_hot(labels, len(before["counts"]))
    with jax.default_matmul_precision("highest"):
        batch = {"counts": members.sum(axis=0), "values": members.T @ x, "products": x.T @ x}
        sums = jax.tree.map(jnp.add, before, batch | {"batches": 1})
        counts, values = sums["counts"][:, None], sums["values"]
        # A class counts the mean of all as one more member, which serves one not yet seen.
        means = (values + values.sum(axis=0) / counts.sum()) / (counts + 1)
        cross = means.T @ values
        scatter = sums["products"] - cross - cross.T + means.T @ (counts * means)
        covariance = scatter / counts.sum()
        # One round of orthogonal iteration for each batch. No axis may change its sign.
        axes = encoder.params["axes"]
        axes, triangle = jnp.linalg.qr(covariance @ axes + _RIDGE * axes)
        axes *= jnp.where(jnp.diagonal(triangle) < 0, -1, 1)
        variance = jnp.trace(covariance) + _RIDGE * len(covariance)
        shares = jnp.maximum(jnp.sum(axes * (covariance @ axes), axis=0), 0) / variance
    params = {"axes": axes, "means": means, "shares": shares, "variance": variance}
    return encoder.replace(params=params, stats={"sums": sums})


def _thumbnails(images: jax.Array) -> jax.Array:
    shape = len(images), _THUMBNAIL_SIDE, _THUMBNAIL_SIDE, images.shape[-1]
    return jax.image.resize(premultiplied(images), shape, "linear").reshape(len(images), -1)

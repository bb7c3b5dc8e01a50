"""A differentiable distance between two images, on their pixels and a ResNet's features."""

import jax
import jax.numpy as jnp

from jaxgan.devices import Tree
from jaxgan.models.vision import backbones
from jaxgan.models.vision.feature_maps import STAGES, early_maps
from jaxgan.models.vision.stages import Layers

NETWORK = "resnet18"
_SMALLEST_SIDE, _LARGEST_SIDE = 64, 256


def embed(images: jax.Array, variables: Tree | None) -> list[jax.Array]:
    """Maps whose squared differences `distance` averages, from NHWC floats near [-1, 1].

    Without the ResNet's `variables`, the pixels are all that there is.
    """
    pixels = premultiplied(images)
    maps = [pixels / pixels.shape[-1] ** 0.5]
    if variables is None:
        return maps
    if images.shape[-1] == 4:
        pixels = pixels[..., :3] + 1 - pixels[..., 3:]  # On white.
    layers = Layers(jnp.float32, train=False)
    features = early_maps(NETWORK, variables, network_inputs(pixels), layers)
    # As in LPIPS (Zhang et al., 2018), without its learnt weight for each channel.
    for each in features:
        maps.append(each * jax.lax.rsqrt(STAGES * jnp.sum(each**2, -1, keepdims=True) + 1e-6))
    return maps


def network_inputs(pixels: jax.Array, multiple: int = 1) -> jax.Array:
    """Grey or RGB pixels as a backbone takes them, at sides that `multiple` divides."""
    count, *sides, channels = pixels.shape
    scale = min(max(*sides, _SMALLEST_SIDE), _LARGEST_SIDE) / max(sides)
    shape = count, *(multiple * max(round(side * scale / multiple), 1) for side in sides), channels
    return backbones.normalize(127.5 * (jax.image.resize(pixels, shape, "linear") + 1))


def distance(maps: list[jax.Array], others: list[jax.Array]) -> jax.Array:
    """One number for each image."""
    pairs = zip(maps, others, strict=True)
    return sum((jnp.sum((a - b) ** 2, -1).mean(axis=(1, 2)) for a, b in pairs), jnp.zeros(()))


def premultiplied(images: Tree) -> Tree:
    """RGBA with its colours faded by their alpha, so that what cannot be seen does not count."""
    if images.shape[-1] != 4:
        return images
    colours, alpha = images[..., :3], images[..., 3:]
    return jnp.concatenate([(colours + 1) * (alpha + 1) / 2 - 1, alpha], axis=-1)

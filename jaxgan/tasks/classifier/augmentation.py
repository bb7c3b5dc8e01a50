"""Random changes to training images, made on the devices."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxgan.devices import Devices


@dataclasses.dataclass(frozen=True)
class Augmentation:
    flip: bool
    min_crop: float  # The shortest side of a crop, as a share of the image's.
    jitter: float  # Brightness, contrast and saturation are each scaled by 1 ± this.

    def __call__(self, images: jax.Array, key: jax.Array, devices: Devices) -> jax.Array:
        """Float32 images of 0 to 255. They follow from the key, whatever the device count."""
        keys = devices.shard_batch(jax.random.split(key, len(images)))
        return jax.vmap(self._change)(images.astype(jnp.float32), keys)

    def _change(self, image: jax.Array, key: jax.Array) -> jax.Array:
        flip_key, crop_key, jitter_key = jax.random.split(key, 3)
        if self.flip:
            image = jnp.where(jax.random.bernoulli(flip_key), image[:, ::-1], image)
        if self.min_crop < 1:
            image = _crop(image, crop_key, self.min_crop)
        if self.jitter:
            image = _jitter(image, jitter_key, self.jitter)
        return image


def _crop(image: jax.Array, key: jax.Array, min_crop: float) -> jax.Array:
    """A random part in the same proportions, enlarged by matrix products, which suit a TPU."""
    side_key, corner_key = jax.random.split(key)
    side = jax.random.uniform(side_key, minval=min_crop, maxval=1)
    corner = jax.random.uniform(corner_key, (2,)) * (1 - side) * jnp.array(image.shape[:2])
    zoom = jnp.full(2, 1 / side)
    return jax.image.scale_and_translate(
        image, image.shape, (0, 1), zoom, -corner * zoom, "linear", antialias=False
    )


def _jitter(image: jax.Array, key: jax.Array, amount: float) -> jax.Array:
    brightness, contrast, saturation = 1 + amount * jax.random.uniform(key, (3,), minval=-1)
    grey, mean = image.mean(axis=-1, keepdims=True), image.mean()
    image = grey + saturation * (image - grey)
    return jnp.clip(brightness * (mean + contrast * (image - mean)), 0, 255)

"""Running the classifier over any number of images, in batches of one compiled size."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan import interruption
from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.devices import Devices, Tree, host_rank
from jaxgan.display.progress import progress_bar
from jaxgan.models.vision.backbones import Classifier
from jaxgan.tasks.base import Weights


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Every host makes the same calls, and gets the logits of every image, in order."""

    network: Classifier
    preprocess: Preprocess
    devices: Devices
    batch_size: int
    flip: bool  # Whether to average the logits of each image and its mirror image.

    def logits(self, weights: Weights, images: jax.Array) -> jax.Array:
        """Pure; for images of the model's size."""
        # An image's views lie next to each other, and so stay on its device.
        views = jnp.stack([images, images[:, :, ::-1]] if self.flip else [images], axis=1)
        rows = views.reshape(-1, *images.shape[1:])
        logits: Tree = self.network.apply(weights, rows, train=False)
        return jnp.reshape(logits, (*views.shape[:2], -1)).mean(axis=1)

    @functools.cached_property
    def _compiled(self) -> Callable[[Weights, jax.Array], jax.Array]:
        return jax.jit(self.logits, out_shardings=self.devices.replicated)

    def source_logits(self, weights: Weights, source: ImageSource) -> np.ndarray:
        batches = evaluation_batches(
            source,
            self.preprocess,
            batch_size=self.batch_size,
            host=host_rank(),
            hosts=jax.process_count(),
        )
        parts = []
        with progress_bar("Classifying", len(source), "images") as bar:
            for batch in batches:
                interruption.check()
                images, mask = self.devices.put((batch["image"], batch["mask"]))
                logits, mask = self.devices.fetch((self._compiled(weights, images), mask))
                parts.append(logits[mask])
                bar.update(len(parts[-1]))
        return np.concatenate(parts)

    def array_logits(self, weights: Weights, images: Sequence[np.ndarray]) -> np.ndarray:
        """For images of the model's size, of which every host has all."""
        logits = np.empty((len(images), self.network.classes), np.float32)
        for start in range(0, len(images), self.batch_size):
            rows = np.stack(images[start : start + self.batch_size])
            padded = np.resize(rows, (self.batch_size, *rows.shape[1:]))
            result = self.devices.fetch(self._compiled(weights, self.devices.scatter(padded)))
            logits[start : start + len(rows)] = result[: len(rows)]
        return logits

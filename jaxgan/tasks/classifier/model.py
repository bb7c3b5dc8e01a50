"""A trained classifier."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.data.images import notices
from jaxgan.data.sources import ImageSource
from jaxgan.errors import UserError
from jaxgan.tasks import base
from jaxgan.tasks.classifier.predictor import Predictor


class ClassifierModel(base.Model):
    """Gives float32 probabilities, [images, classes], with columns in `class_names`' order.

    Each row sums to 1, unless the model is multi-label.
    """

    def __init__(self, task: base.Task, weights: base.Weights, predictor: Predictor) -> None:
        super().__init__(task, weights)
        self.class_names: tuple[str, ...] = tuple(task.facts["class_names"])
        self.multi_label: bool = task.facts["multi_label"]
        self._predictor = predictor

    def predict(self, images: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
        """For a batch or a list of uint8 images, each HWC or HW and of any size."""
        if isinstance(images, np.ndarray | jax.Array):
            images = np.asarray(images)
            if images.ndim < 3 or (images.ndim == 3 and images.shape[-1] <= 4):
                raise UserError(
                    f"predict takes several images, not an array of the shape {images.shape}. "
                    "Put a single image in a list."
                )
        ready = [self._predictor.preprocess(_checked(image)) for image in images]
        return np.asarray(self._probabilities(self._predictor.array_logits(self.weights, ready)))

    def predict_source(self, source: ImageSource) -> np.ndarray:
        """For every image of a source, in the order of its `ids()`."""
        notices.announce_transparency(source, self._predictor.preprocess, can_keep=False)
        return np.asarray(self._probabilities(self._predictor.source_logits(self.weights, source)))

    def signature(self) -> base.Signature:
        def probabilities(weights: base.Weights, images: jax.Array) -> jax.Array:
            return self._probabilities(self._predictor.logits(weights, images))

        shape = ", ".join(map(str, ("batch", *self._predictor.preprocess.shape)))
        return base.Signature(probabilities, {"images": (shape, jnp.uint8)})

    def _probabilities(self, logits: jax.typing.ArrayLike) -> jax.Array:
        return jax.nn.sigmoid(logits) if self.multi_label else jax.nn.softmax(logits)


def _checked(image: np.ndarray) -> np.ndarray:
    pixels = np.asarray(image)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] <= 4)
    if pixels.dtype != np.uint8 or not shaped or not pixels.size:
        raise UserError(
            "predict takes uint8 images of 0 to 255, each [height, width] or [height, width, "
            f"channels]. It got one of {pixels.dtype} with the shape {pixels.shape}."
        )
    return np.atleast_3d(pixels)

"""How far the images of one class lie from their nearest neighbours, judged by their outlines.

A generator that has fallen to a handful of pictures may still paint them in many colours, so that
its pixels vary as much as real ones do. Its outlines repeat.
"""

import numpy as np
from PIL import Image

from jaxgan.data.batches import evaluation_batches
from jaxgan.data.sources import ImageSource
from jaxgan.display import pictures
from jaxgan.tasks.gan.model import GanModel
from jaxgan.tasks.image_task import ImageTask

_CLASSES = 4
_IMAGES = 32  # Of each class. Among up to 20 pictures, most would have a twin.
_SIDE = 32


def spacing(images: np.ndarray) -> float:
    """Of uint8 NHWC images: 0 if most have a twin, and near 1 if no two have an edge in common."""
    greys = pictures.on_white(images).mean(axis=-1, dtype=np.float32)
    small = np.array([Image.fromarray(x).resize((_SIDE,) * 2, Image.Resampling.BOX) for x in greys])
    edges = np.hstack([np.diff(small, axis=axis).reshape(len(small), -1) for axis in (1, 2)])
    edges /= np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1e-6)
    squares = np.square(edges[:, None] - edges).sum(axis=-1) / 2
    np.fill_diagonal(squares, np.inf)
    return float(np.sqrt(np.median(squares.min(axis=1))))


def of_samples(model: GanModel) -> float:
    z = model.noise(range(_IMAGES))
    batches = (model.generate(z, np.full(_IMAGES, label)) for label in _labels(model.task))
    return float(np.median([spacing(pictures.to_uint8(np.nan_to_num(each))) for each in batches]))


def of_real_images(source: ImageSource, task: ImageTask) -> float:
    found = []
    for label in _labels(task):
        by_class = task.classes > 1 and source.labels is not None
        pool = np.flatnonzero(source.labels == label) if by_class else np.arange(len(source))
        chosen = np.sort(np.random.default_rng(0).permutation(pool)[:_IMAGES])
        if len(chosen) > 1:
            batches = evaluation_batches(
                source.subset(chosen), task.preprocess, batch_size=len(chosen)
            )
            found.append(spacing(next(batches)["image"]))
    return float(np.median(found or [0]))


def _labels(task: ImageTask) -> np.ndarray:
    return np.unique(np.linspace(0, task.classes - 1, _CLASSES).astype(int))

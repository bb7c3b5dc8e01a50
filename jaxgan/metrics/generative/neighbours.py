"""Finds the training images nearest to some samples, to show whether a model copies them."""

from collections.abc import Iterator

import numpy as np

from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError


def nearest(
    queries: np.ndarray,
    source: ImageSource,
    preprocess: Preprocess,
    count: int,
    batch_size: int = 64,
) -> tuple[np.ndarray, np.ndarray]:
    """For each uint8 NHWC query, the `count` nearest images of `source` and their distances.

    The images are uint8 [N, count, H, W, C], nearest first. A distance is the root mean square
    difference of the pixels. Every host reads the whole source.
    """
    if not 1 <= count <= len(source):
        raise UserError(
            f"Cannot find {count} neighbours among the {len(source)} images of {source.name}. "
            f"Ask for 1 to {len(source)}."
        )
    if queries.shape[1:] != preprocess.shape:
        raise ValueError(f"The queries have shape {queries.shape[1:]}, not {preprocess.shape}.")
    wanted = _vectors(queries)
    wanted_lengths = np.square(wanted).sum(axis=1, keepdims=True)
    best: np.ndarray = np.zeros((len(queries), 0))
    indices: np.ndarray = np.zeros((len(queries), 0), np.int64)
    seen = 0
    with progress_bar("Searching", len(source), "images") as bar:
        for images in _images(source, preprocess, batch_size):
            found = _vectors(images)
            squares = wanted_lengths + np.square(found).sum(axis=1) - 2 * wanted @ found.T
            numbers = np.broadcast_to(seen + np.arange(len(found)), squares.shape)
            best, indices = np.hstack([best, squares]), np.hstack([indices, numbers])
            order = np.argsort(best, axis=1, kind="stable")[:, :count]
            best, indices = (np.take_along_axis(each, order, 1) for each in (best, indices))
            seen += len(found)
            bar.update(len(found))

    winners, places = np.unique(indices, return_inverse=True)
    pictures = np.concatenate(list(_images(source.subset(winners), preprocess, batch_size)))
    return pictures[places], np.sqrt(np.maximum(best, 0) / wanted.shape[1])


def _images(source: ImageSource, preprocess: Preprocess, batch_size: int) -> Iterator[np.ndarray]:
    for batch in evaluation_batches(source, preprocess, batch_size=batch_size):
        yield batch["image"][batch["mask"]]


def _vectors(images: np.ndarray) -> np.ndarray:
    """Distances between pixels are exact in float64. A colour counts only as far as it shows."""
    values = images.astype(np.float64)
    if images.shape[-1] == 4:
        values[..., :3] = np.rint(values[..., :3] * values[..., 3:] / 255)
    return values.reshape(len(images), -1)

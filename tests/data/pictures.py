"""Made pictures with smooth detail, so that a wrong order or range of their pixels shows."""

import numpy as np
from PIL import Image

from jaxgan.data.images.resizing import Preprocess
from tests.data import samples

SIDE = 32
_CORNERS = np.random.RandomState(0).randint(256, size=(12, 4, 4, 3), dtype=np.uint8)
PHOTOS = np.stack(
    [Image.fromarray(each).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for each in _CORNERS]
)
PLANES = PHOTOS.transpose(0, 3, 1, 2)
GREY = PHOTOS[..., :1]
LABELS = np.arange(len(PHOTOS)) % 3


def pixels(source):
    return np.stack(list(source.map(Preprocess(SIDE, source.channels), np.arange(len(source)))))


def assert_holds(source, images=PHOTOS, labels=LABELS):
    np.testing.assert_array_equal(pixels(source), images)
    np.testing.assert_array_equal(source.labels, labels)


def in_training(source):
    """The images as the input pipeline gives them."""
    return samples.all_images(source, Preprocess(SIDE, source.channels))

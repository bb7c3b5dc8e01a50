"""Decoding every image of a source, to learn what each is and which are bad."""

import hashlib
from collections.abc import Iterable

import numpy as np

from jaxgan.data import parallel
from jaxgan.data.images import decoding, deep_pixels
from jaxgan.data.images.decoding import StoredImage

PICTURE = np.dtype(
    [
        ("hash", "<u8"),  # Of the stored bytes.
        ("format", "S8"),  # Empty for a bad image.
        ("height", "<u4"),  # Once it is upright.
        ("width", "<u4"),
        ("grey", "?"),
        ("transparent", "?"),  # Whether any pixel is less than opaque.
        ("plain", "?"),  # See `decoding.is_plain`.
        *((name, "<f4") for name in deep_pixels.Extent._fields),  # All 0 for pixels that are bytes.
    ]
)


def of(images: Iterable[StoredImage]) -> np.ndarray:
    """A `PICTURE` for each image."""
    return np.fromiter(parallel.map_in_groups(_picture, images), PICTURE)


def _picture(stored: StoredImage) -> tuple:
    content = (
        stored if isinstance(stored, bytes) else repr(stored.shape).encode() + stored.tobytes()
    )
    known_by = int.from_bytes(hashlib.sha256(content).digest()[:8])
    try:
        return known_by, *describe(stored)
    except decoding.BadImage:
        return known_by, "", 0, 0, False, False, False, *deep_pixels.BYTES


def describe(stored: StoredImage) -> tuple:
    """The fields of a `PICTURE` after its hash. Raises BadImage."""
    if isinstance(stored, np.ndarray):
        height, width, channels = stored.shape
        transparent = channels in (2, 4) and stored[..., -1].min() < 255
        return (
            "pixels",
            height,
            width,
            channels < 3,
            transparent,
            False,
            *deep_pixels.extent(stored),
        )
    image, values = decoding.open_image(stored), decoding.deep_values(stored)
    extent = deep_pixels.BYTES if values is None else deep_pixels.extent(values)
    kind, (width, height), grey = image.format or "pixels", image.size, decoding.is_grey(image)
    plain = decoding.is_plain(image, stored)
    shown = decoding.load(image, smallest_side=1, keep_alpha=True)
    if (shown.width > shown.height) != (width > height) and shown.width != shown.height:
        height, width = width, height
    transparent = shown.mode == "RGBA" and np.asarray(shown.getchannel("A")).min() < 255
    return kind, height, width, grey, transparent, plain, *extent

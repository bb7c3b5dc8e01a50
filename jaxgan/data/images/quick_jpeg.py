"""Shrinking an ordinary JPEG for little more than the cost of reading its coefficients.

libjpeg can decode at any number of eighths of the full size by leaving out the higher frequencies,
which antialiases for free. What scaling remains is so slight that interpolation does it. Pillow
offers only halves, quarters and eighths, and then needs a filter, which is not vectorised.
"""

import functools
import math
import re
from typing import Any

import numpy as np

from jaxgan.data.images.boxes import Size, central_box

MAX_PIXELS = 120_000_000
_MOST_INTERPOLATED = 4 / 3  # Beyond this, interpolation would let aliases through.
# The start of a file whose tables follow at once, with no EXIF data or colour profile before them.
_BARE = re.compile(rb"\xff\xd8(\xff\xe0\0\x10JFIF.{10})?\xff\xdb", re.DOTALL)


def has_no_metadata(content: bytes) -> bool:
    return _BARE.match(content) is not None


def central_crop(content: bytes, size: Size) -> np.ndarray | None:
    """uint8 [*size, 3]; None if no scale fits, or if the file is in any way unusual."""
    import simplejpeg  # Late, so that a machine can run `selftest` without it.

    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if colours not in ("YCbCr", "Gray") or not (scaling := _scaling(height, width, size)):
            return None
        rows, columns, matrix = scaling
        pixels = simplejpeg.decode_jpeg(content, min_height=rows, min_width=columns)
    except (ValueError, KeyError):
        return None
    if pixels.shape[:2] != (rows, columns):
        return None
    cv2 = opencv()
    return cv2.warpAffine(
        pixels,
        matrix,
        size[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


@functools.lru_cache(maxsize=4096)  # Or each image would hold the interpreter lock for this.
def _scaling(height: int, width: int, size: Size) -> tuple[int, int, np.ndarray] | None:
    """The rows and columns to decode, and the matrix from the result's pixels to those."""
    if not 0 < height * width <= MAX_PIXELS:
        return None
    part = central_box((height, width), like=size)
    scale = math.ceil(8 * size[0] / part.height) / 8
    if scale >= 1 or part.height * scale > size[0] * _MOST_INTERPOLATED:
        return None
    down, across = part.height * scale / size[0], part.width * scale / size[1]
    top, left = part.top * scale + (down - 1) / 2, part.left * scale + (across - 1) / 2
    matrix = np.array([[across, 0, left], [0, down, top]])
    return math.ceil(height * scale), math.ceil(width * scale), matrix


@functools.cache
def opencv() -> Any:
    import cv2  # Large, so it is loaded late.

    cv2.setNumThreads(0)  # Each image has a thread already, and OpenCV's own would spin beside it.
    return cv2

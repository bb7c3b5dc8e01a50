"""Laying uint8 images out in grids, and encoding them."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_GAP = 2
_WHITE = 255


def to_uint8(images: np.ndarray) -> np.ndarray:
    """Converts floats in [-1, 1] to bytes."""
    return np.clip(np.rint((np.asarray(images, np.float32) + 1) * 127.5), 0, 255).astype(np.uint8)


def to_pillow(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def grid(images: np.ndarray, columns: int = 0, row_names: Sequence[str] = ()) -> np.ndarray:
    """One HWC image from NHWC images, filled row by row; square unless `columns` is given."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = np.full((rows * columns, height + _GAP, width + _GAP, channels), _WHITE, np.uint8)
    cells[:count, :height, :width] = images
    by_row = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    picture = by_row.reshape(rows * (height + _GAP), columns * (width + _GAP), channels)
    if row_names:
        margin = np.asarray(name_strip(row_names, height + _GAP, len(picture)))[..., None]
        picture = np.concatenate([np.repeat(margin, channels, axis=-1), picture], axis=1)
    return picture[:-_GAP, :-_GAP]


def name_strip(names: Sequence[str], row_height: int, height: int) -> Image.Image:
    """A grey picture with a name for each row, flush right."""
    font = ImageFont.load_default(size=12)
    labels = [" ".join(name.split())[:32] for name in names]
    margin = Image.new("L", (int(max(map(font.getlength, labels), default=0)) + 12, height), _WHITE)
    draw = ImageDraw.Draw(margin)
    for row, label in enumerate(labels):
        draw.text((margin.width - 6, (row + 0.5) * row_height), label, 0, font, anchor="rm")
    return margin


def encode_png(image: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    to_pillow(image).save(buffer, "PNG")
    return buffer.getvalue()


def encode_animation(frames: Sequence[np.ndarray], kind: str, milliseconds: int) -> bytes:
    """A looping "gif" or "webp"."""
    first, *rest = map(to_pillow, frames)
    buffer = io.BytesIO()
    first.save(buffer, kind, save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return buffer.getvalue()

"""Laying uint8 images out in grids, and encoding them. They are grey, RGB, or straight RGBA."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from jaxgan.display import lettering, printable

_GAP = 2
_LINE = 14
_WHITE = 255


def to_uint8(images: np.ndarray) -> np.ndarray:
    """Converts floats in [-1, 1] to bytes."""
    return np.clip(np.rint((np.asarray(images, np.float32) + 1) * 127.5), 0, 255).astype(np.uint8)


def to_pillow(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def on_white(images: np.ndarray) -> np.ndarray:
    """RGBA as it looks on a white page. Other images stay as they are."""
    if images.shape[-1] != 4:
        return images
    alpha = images[..., 3:] / np.float32(255)
    return np.rint(images[..., :3] * alpha + _WHITE * (1 - alpha)).astype(np.uint8)


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """The same opaque images in as many or more channels."""
    widened = np.full((*images.shape[:-1], channels), _WHITE, np.uint8)
    widened[..., :3] = images
    return widened


def blank(*shape: int) -> np.ndarray:
    """White, and clear too if the last axis has room for alpha."""
    pixels = np.full(shape, _WHITE, np.uint8)
    pixels[..., 3:] = 0
    return pixels


def grid(images: np.ndarray, columns: int = 0, row_names: Sequence[str] = ()) -> np.ndarray:
    """One HWC image from NHWC images, filled row by row; square unless `columns` is given."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = blank(rows * columns, height + _GAP, width + _GAP, channels)
    cells[:count, :height, :width] = images
    by_row = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    picture = by_row.reshape(rows * (height + _GAP), columns * (width + _GAP), channels)
    if row_names:
        margin = np.asarray(name_strip(row_names, height + _GAP, len(picture)))[..., None]
        picture = np.concatenate([with_channels(margin, channels), picture], axis=1)
    return picture[:-_GAP, :-_GAP]


def name_strip(names: Sequence[str], row_height: int, height: int) -> Image.Image:
    """A grey picture with a name for each row, flush right."""
    labels = lettering.legible(names)
    font = lettering.font_for(labels)
    margin = Image.new("L", (int(max(map(font.getlength, labels), default=0)) + 12, height), _WHITE)
    draw = ImageDraw.Draw(margin)
    for row, label in enumerate(labels):
        draw.text((margin.width - 6, (row + 0.5) * row_height), label, 0, font, anchor="rm")
    return margin


def captioned(images: np.ndarray, captions: Sequence[Sequence[str]]) -> np.ndarray:
    """Each image above its lines of legible text, in cells that the longest line fits."""
    count, height, width, channels = images.shape
    lines = {line for caption in captions for line in caption}
    font = lettering.font_for(list(lines))
    room = max(width, *(math.ceil(font.getlength(line)) + 4 for line in lines))
    strip_height, left = _LINE * max(map(len, captions)) + 4, (room - width) // 2
    cells = blank(count, height + strip_height, room, channels)
    cells[:, :height, left : left + width] = images
    for cell, caption in zip(cells, captions, strict=True):
        strip = Image.new("L", (room, strip_height), _WHITE)
        for row, line in enumerate(caption):
            ImageDraw.Draw(strip).text((room / 2, _LINE * row), line, 0, font, anchor="ma")
        cell[height:] = with_channels(np.asarray(strip)[..., None], channels)
    return cells


def encode_png(image: np.ndarray, metadata: Mapping[str, str] | None = None) -> bytes:
    text = PngImagePlugin.PngInfo()
    for key, value in (metadata or {}).items():
        text.add_text(key, printable.name(value))
    buffer = io.BytesIO()
    to_pillow(image).save(buffer, "PNG", pnginfo=text)
    return buffer.getvalue()

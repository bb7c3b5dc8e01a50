"""Laying uint8 images out in grids, and encoding them. They are grey, RGB, or straight RGBA."""

import dataclasses
import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from jaxgan.display import lettering, printable

KINDS = {".png": "png", ".jpg": "jpg", ".jpeg": "jpg"}  # By suffix.
GAP = 2
_JPEG_QUALITY = 95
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


def grid(
    images: np.ndarray, columns: int = 0, row_names: Sequence[str] = (), gap: int = GAP
) -> np.ndarray:
    """One HWC image from NHWC images, filled row by row; square unless `columns` is given."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = blank(rows * columns, height + gap, width + gap, channels)
    cells[:count, :height, :width] = images
    by_row = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    picture = by_row.reshape(rows * (height + gap), columns * (width + gap), channels)
    if row_names:
        margin = np.asarray(name_strip(row_names, height + gap, len(picture)))[..., None]
        picture = np.concatenate([with_channels(margin, channels), picture], axis=1)
    return picture[: picture.shape[0] - gap, : picture.shape[1] - gap]


@dataclasses.dataclass(frozen=True)
class Layout:
    """How large pictures are written, and how far apart on a sheet."""

    size: int = 0  # Of the longer side; 0 keeps it.
    gap: int = GAP
    smooth: bool = True  # Pixel art is not.

    def shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        scale = (self.size or max(shape[:2])) / max(shape[:2])
        return *(max(round(side * scale), 1) for side in shape[:2]), shape[2]

    def sized(self, image: np.ndarray) -> np.ndarray:
        """Pillow weighs each colour by its alpha, so hidden colours leave no fringe."""
        if not self.size:
            return image
        height, width, _ = self.shape(image.shape)
        method = Image.Resampling.BICUBIC if self.smooth else Image.Resampling.NEAREST
        return np.atleast_3d(np.asarray(to_pillow(image).resize((width, height), method)))

    def sheet(
        self,
        images: np.ndarray,
        columns: int,
        row_names: Sequence[str] = (),
        captions: Sequence[Sequence[str]] = (),
    ) -> np.ndarray:
        """With no gap it is a sprite sheet, whose cells no names may push aside."""
        cells = np.stack([*map(self.sized, images)])
        cells = captioned(cells, captions) if captions else cells
        return grid(cells, columns, row_names if self.gap else (), self.gap)


AS_THEY_ARE = Layout()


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


def encode(image: np.ndarray, kind: str, metadata: Mapping[str, str] | None = None) -> bytes:
    """`kind` is "png" or "jpg". A JPEG has no metadata, and lies on white."""
    if kind == "png":
        return encode_png(image, metadata)
    to_pillow(on_white(image)).save(buffer := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return buffer.getvalue()

"""From a stored image of any shape to the pixels that a model sees."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from jaxgan.data.images import decoding, quick_jpeg
from jaxgan.data.images.boxes import Box, Size, central_box
from jaxgan.data.images.decoding import StoredImage
from jaxgan.settings import images as settings

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# White, as transparent parts are shown elsewhere. With an alpha channel it is transparent too.
_BLANK = np.array([255, 255, 255, 0], np.uint8)


@dataclasses.dataclass(frozen=True)
class Preprocess:
    """Crops, pads or stretches an image to uint8 pixels of `shape`. Alpha is not premultiplied."""

    size: int | Size  # The side of a square, or the height and the width.
    channels: int
    resize: str = "antialias"
    fit: str = "crop"
    pixel_range: tuple[float, float] | None = None  # The source's; `batches.read` sets it.
    half: str = ""  # Likewise: "left" or "right", of pictures that each hold a pair.

    @classmethod
    def of(cls, data: ConfigDict, channels: int) -> "Preprocess":
        """As `config.data` asks."""
        height, width = size = settings.size(data)
        return cls(height if height == width else size, channels, data.resize, data.fit)

    @property
    def identity(self) -> dict[str, Any]:
        """JSON that tells it from any other. A crop goes unnamed, as in stored runs' scores."""
        height, width, channels = self.shape
        size = height if height == width else [height, width]
        named_fit = {} if self.fit == "crop" else {"fit": self.fit}
        return {"size": size, "channels": channels, "resize": self.resize, **named_fit}

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width = self.size if isinstance(self.size, tuple) else (self.size, self.size)
        return height, width, self.channels

    @property
    def suits_quick_jpeg(self) -> bool:
        return (self.channels, self.resize, self.fit) == (3, "antialias", "crop")

    def __call__(self, stored: StoredImage) -> np.ndarray:
        stored = decoding.in_range(stored, self.pixel_range)
        if self.half:
            pair = np.asarray(decoding.load(decoding.open_image(stored), keep_alpha=True))
            stored = np.split(np.atleast_3d(pair), 2, axis=1)[self.half == "right"]
        jpeg = stored if isinstance(stored, bytes) and stored.startswith(b"\xff\xd8") else b""
        is_quick = jpeg and self.suits_quick_jpeg and decoding.is_upright_srgb(jpeg)
        pixels = quick_jpeg.central_crop(jpeg, self.shape[:2]) if is_quick else None
        return self._with_pillow(decoding.open_image(stored)) if pixels is None else pixels

    def _with_pillow(self, image: Image.Image) -> np.ndarray:
        size = self.shape[:2]
        # With room to spare, so that the crop and the filter still have detail to work with.
        smallest_side = 2 * max(size) if self.resize != "tfgan" else 0
        image = decoding.load(image, smallest_side, keep_alpha=self.channels == 4)
        if image.mode != _MODES[self.channels]:
            image = image.convert(_MODES[self.channels])
        whole = Box(0, 0, image.height, image.width)
        if self.fit == "pad":
            top, left, height, width = place = central_box(size, like=whole.size)
            padded = np.full(self.shape, _BLANK[: self.channels])
            padded[top : top + height, left : left + width] = self._scaled(image, whole, place.size)
            return padded
        part = central_box(whole.size, like=size) if self.fit == "crop" else whole
        return self._scaled(image, part, size)

    def _scaled(self, image: Image.Image, part: Box, size: Size) -> np.ndarray:
        if part.size == size:
            pixels = np.asarray(image.crop(part.corners))
        elif self.channels == 4:
            pixels = self._scaled_with_alpha(image, part, size)
        else:
            pixels = self._resampled(image, part, size)
        pixels = pixels if pixels.dtype == np.uint8 else np.rint(pixels).astype(np.uint8)
        return pixels.reshape(*size, self.channels)

    def _scaled_with_alpha(self, image: Image.Image, part: Box, size: Size) -> np.ndarray:
        """Weighs colours by alpha, so that those hidden under transparency make no fringe.

        Pillow's own way does so in 8 bits, which turns faint edges black.
        """
        *colours, alpha = map(np.asarray, image.split())
        weights = alpha.astype(np.float32)

        def resampled(plane: np.ndarray) -> np.ndarray:
            return self._resampled(Image.fromarray(plane), part, size).reshape(*size, 1)

        coverage = resampled(weights)
        straight = [resampled(each * weights) / np.maximum(coverage, 0.5) for each in colours]
        pixels = np.concatenate([*straight, coverage], axis=-1).clip(0, 255)
        return np.where(coverage > 0.5, pixels, _BLANK)

    def _resampled(self, image: Image.Image, part: Box, size: Size) -> np.ndarray:
        if self.resize == "tfgan":
            return tfgan_resize(np.atleast_3d(np.asarray(image)), part, size)
        sharp = self.resize == "nearest" and size[0] > part.height
        method = Image.Resampling.NEAREST if sharp else Image.Resampling.BICUBIC
        return np.asarray(image.crop(part.corners).resize(size[::-1], method))


def tfgan_resize(pixels: np.ndarray, part: Box, size: Size) -> np.ndarray:
    """TF-GAN's bilinear resize of `part`, with aligned corners and no antialiasing."""
    for axis, offset in enumerate((part.top, part.left)):
        places = offset + np.linspace(0, part.size[axis] - 1, size[axis])
        weight = (places % 1).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        before = pixels.take(np.floor(places).astype(int), axis).astype(np.float32)
        after = pixels.take(np.ceil(places).astype(int), axis)
        pixels = before + (after - before) * weight
    return pixels

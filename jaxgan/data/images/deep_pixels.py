"""Image files whose pixels are not bytes: 16-bit, signed or floating-point, and .npy files.

Such a file seldom says which values are black and white, so a 12-bit picture in 16 bits looks dark.
"""

import contextlib
import io
import logging
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, TiffTags, UnidentifiedImageError

from jaxgan.data import parallel
from jaxgan.data.images import bare_pixels
from jaxgan.data.images.quick_jpeg import MAX_PIXELS
from jaxgan.errors import UserError

_log = logging.getLogger(__name__)

Range = tuple[float, float]

_TIFF = (b"II*\0", b"MM\0*", b"II+\0")
_CODESTREAM = b"\xff\x4f\xff\x51"  # Of JPEG 2000. Its byte 42 is the bit depth, less one.
_JPEG2000 = (b"\0\0\0\x0cjP  ", _CODESTREAM)
_SAVE_AGAIN = "Save it as grey or interleaved RGB, or as an .npy file"


class Unsupported(Exception):
    """Why a sound file cannot be read, worded to follow its name."""


class Extent(NamedTuple):
    white: float  # What is taken for white if the user does not say. Black is then 0.
    low: float
    high: float


BYTES = Extent(0, 0, 0)


def values(content: bytes) -> np.ndarray | None:
    """HWC, as stored. None for an ordinary file of 8 bits."""
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return _from_npy(content)
    if content.startswith(b"\x89PNG") and content[24:25] == b"\x10":
        return _grey(content) if content[25] == 0 else _with_opencv(content, _opened(content).size)
    if content.startswith(_TIFF):
        return _from_tiff(content)
    if content.startswith((*_JPEG2000, b"P5")) and _opened(content).mode.startswith("I"):
        return _grey(content)
    if content.startswith(_JPEG2000) and content[content.index(_CODESTREAM) + 42] == 15:
        return _with_opencv(content, _opened(content).size)
    return None


def full_range(pixels: np.ndarray) -> Range:
    return 0, 1 if pixels.dtype.kind in "fb" else 255 if pixels.dtype == np.uint8 else 65535


def suits_bytes(limits: Range | None, pixels: np.ndarray) -> bool:
    """A job has one range for all its sources, and one such as -1:1 is not meant for its bytes."""
    return limits is not None and limits[0] >= 0 and min(pixels.max(), 2) <= limits[1] < 255


def to_bytes(pixels: np.ndarray, limits: Range | None) -> np.ndarray:
    """Values beyond the limits are clipped, and NaN is black. Alpha keeps its full range."""
    if pixels.dtype == np.uint8 and not suits_bytes(limits, pixels):
        return pixels
    limits = limits or full_range(pixels)
    colours = _colours(pixels).shape[-1]
    black, white = np.array([limits] * colours + [full_range(pixels)])[: pixels.shape[-1]].T
    scaled = (pixels.clip(black, white) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(scaled)).astype(np.uint8)


def extent(pixels: np.ndarray) -> Extent:
    if pixels.dtype == np.uint8:
        return BYTES
    finite = (colours := _colours(pixels))[np.isfinite(colours)]
    return Extent(full_range(pixels)[1], finite.min(), finite.max()) if finite.size else BYTES


def check_range(pictures: np.ndarray, given: Range | None, source: str) -> None:
    """Asks for the range of pixels that would come out dark or clipped, unless it is given."""
    for full in np.unique(pictures["white"][pictures["white"] > 0]).tolist():
        alike = pictures[pictures["white"] == full]
        low, high = float(alike["low"].min()), float(alike["high"].max())
        black, white = given or (0, full)
        slack = (white - black) / 50  # Resampling overshoots a little.
        clipped = low < black - slack or high > white + slack
        finding = f"The images in {source} have pixels from {low:g} to {high:g}"
        if given and clipped:
            _log.warning("%s. Those outside %g:%g are clipped.", finding, *given)
        elif not given and (clipped or high <= white / 4):
            raise UserError(
                f"{finding}, and do not say which values are black and white. Give those, as in "
                f"{bare_pixels.range_advice(low, high)}."
            )


def _colours(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., : 3 if pixels.shape[-1] > 2 else 1]


def _from_npy(content: bytes) -> np.ndarray:
    with parallel.numpy_loading:
        stored = np.load(io.BytesIO(content))
    pixels = bare_pixels.channels_last(np.atleast_3d(stored))
    if stored.ndim not in (2, 3) or pixels.shape[-1] > 4 or stored.dtype.kind not in "biuf":
        raise Unsupported(
            f"holds {stored.dtype} of the shape {stored.shape}, not one image. Move it"
        )
    _check_size(pixels.shape[:2])
    return pixels


def _from_tiff(content: bytes) -> np.ndarray | None:
    """Pillow opens few of the deep kinds, but its parser reads the tags of all."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if b"+" in content[:4] else 8])
    file = io.BytesIO(content)
    file.seek(tags.next)
    tags.load(file)
    named = {TiffTags.lookup(tag).name: value for tag, value in tags.items()}
    is_signed = max(named.get("SampleFormat", [1])) > 1
    if max(named.get("BitsPerSample", [1])) <= 8 and not is_signed:
        return None
    if named.get("PhotometricInterpretation") not in (0, 1, 2):  # Such as CMYK.
        return None
    # Pillow and OpenCV would both garble these, with no error.
    in_colour = named["PhotometricInterpretation"] == 2 and named.get("PlanarConfiguration") != 2
    if (bands := named.get("SamplesPerPixel", 1)) > 1 and not in_colour:
        raise Unsupported(f"has {bands} separate bands of over 8 bits. {_SAVE_AGAIN}")
    if content[:2] == b"MM" and named.get("Compression", 1) != 1 and is_signed and bands == 1:
        raise Unsupported("has compressed, big-endian, signed pixels. Save it uncompressed")
    with contextlib.suppress(UnidentifiedImageError):
        if _opened(content).mode.startswith(("I", "F")):
            return _grey(content)
    if max(named.get("SampleFormat", [1])) == 3 and max(named["BitsPerSample"]) == 16:
        raise Unsupported("has floats of 16 bits. Save it with floats of 32, or as an .npy file")
    pixels = _with_opencv(content, (named["ImageWidth"], named["ImageLength"]))
    has_alpha = named.get("ExtraSamples", (0,))[0] != 0  # A fourth band may be infrared.
    return pixels if has_alpha else _colours(pixels)


def _grey(content: bytes) -> np.ndarray:
    return np.atleast_3d(np.asarray(ImageOps.exif_transpose(_opened(content))))


def _with_opencv(content: bytes, size: tuple[int, ...]) -> np.ndarray:
    """Pillow keeps only the upper byte of each colour."""
    import cv2

    _check_size(size)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # It remarks on every tag.
    found = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if found is None:
        raise Unsupported(f"is damaged, or has pixels that OpenCV cannot decode. {_SAVE_AGAIN}")
    return found[..., [2, 1, 0, 3][: found.shape[2]]] if found.ndim == 3 else found[..., None]


def _opened(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content))
    _check_size(image.size)
    return image


def _check_size(size: tuple[int, ...]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError

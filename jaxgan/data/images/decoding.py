"""From an image file's bytes to the picture a viewer shows."""

import contextlib
import functools
import io

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from jaxgan.data.images import deep_pixels, quick_jpeg
from jaxgan.data.images.quick_jpeg import MAX_PIXELS
from jaxgan.io import storage

# An encoded file, or uint8 HWC pixels.
StoredImage = bytes | np.ndarray

pillow_heif.register_heif_opener()

_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")
_TOO_LARGE = f"has more than the limit of {MAX_PIXELS:,} pixels. Scale it down"
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")


class BadImage(Exception):
    """What is wrong with an image, worded to follow its name."""


def open_image(stored: StoredImage) -> Image.Image:
    """Reads the header only. The content decides the format, never the name."""
    if isinstance(stored, np.ndarray):
        return Image.fromarray(stored[..., 0] if stored.shape[-1] == 1 else stored)
    try:
        image = Image.open(io.BytesIO(stored), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        if (values := deep_values(stored)) is not None:  # Such as a TIFF of coloured floats.
            return open_image(deep_pixels.to_bytes(values, None))
        unknown = f"is damaged, or is none of {', '.join(_FORMATS)}. Convert or replace it"
        raise BadImage(storage.placeholder_problem(stored) or unknown) from error
    except Exception as error:  # Pillow's parsers raise many kinds on damaged files.
        raise _damaged(error) from error
    if image.width * image.height > MAX_PIXELS:
        raise BadImage(_TOO_LARGE)
    return image


def deep_values(stored: StoredImage) -> np.ndarray | None:
    """The HWC values of an .npy file, or of a file whose pixels are not bytes; otherwise None."""
    try:
        return deep_pixels.values(stored) if isinstance(stored, bytes) else None
    except deep_pixels.Unsupported as error:
        raise BadImage(error) from error
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except Exception as error:
        raise _damaged(error) from error


def in_range(stored: StoredImage, limits: deep_pixels.Range | None) -> StoredImage:
    """Deep pixels as bytes, if `limits` gives their black and white. Other images are unchanged."""
    if limits and (values := deep_values(stored)) is not None:
        return deep_pixels.to_bytes(values, limits)
    return stored


def is_plain(image: Image.Image, content: bytes) -> bool:
    """Whether it is a whole, upright, opaque JPEG or PNG of 8 bits, in sRGB or grey."""
    if image.format == "PNG":  # Its EXIF data may follow the pixels. Byte 24 is its bit depth.
        plain = content[24] == 8 and b"eXIf" not in content and "loop" not in image.info
    else:
        plain = image.format == "JPEG" and content.endswith(b"\xff\xd9") and not _is_turned(image)
    plain = plain and image.mode in ("L", "RGB") and max(image.size) < 2**16
    return plain and not image.has_transparency_data and not _colour_transform(image)


def is_grey(image: Image.Image) -> bool:
    return image.mode in _GREY_MODES


def load(image: Image.Image, smallest_side: int = 0, *, keep_alpha: bool = False) -> Image.Image:
    """Decodes to upright "L" or "RGB"; a JPEG at the least scale that keeps `smallest_side`.

    An image with transparency is laid on white, or with `keep_alpha` becomes "RGBA".
    """
    try:
        if smallest_side:
            image.draft(None, (smallest_side, smallest_side))
        image.load()
        if _is_turned(image):
            with contextlib.suppress(Exception):  # After turning, it rewrites all the EXIF data.
                ImageOps.exif_transpose(image, in_place=True)
        image = _in_srgb(_in_eight_bits(image))
        if keep_alpha and image.has_transparency_data:
            return image.convert("RGBA")
        return _on_white(image)
    except Exception as error:
        raise _damaged(error) from error


def is_upright_srgb(jpeg: bytes) -> bool:
    if quick_jpeg.has_no_metadata(jpeg):
        return True
    image = open_image(jpeg)
    return not _is_turned(image) and _colour_transform(image) is None


def _damaged(error: Exception) -> BadImage:
    return BadImage(f"is damaged or cut off ({str(error).strip()}). Replace it")


def _is_turned(image: Image.Image) -> bool:
    """Pillow turns a TIFF as it loads; viewers show a photo with broken EXIF data as stored."""
    with contextlib.suppress(Exception):
        return "exif" in image.info and 2 <= image.getexif()[ExifTags.Base.Orientation] <= 8
    return False


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey images where it should scale them."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image, np.float32)
    scaled = values * 255 if image.mode == "F" else values / 257
    grey = Image.fromarray(np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _in_srgb(image: Image.Image) -> Image.Image:
    transform = _colour_transform(image)
    return transform.apply(image) if transform else image


def _colour_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    if profile and image.mode in ("RGB", "RGBA", "CMYK") and "transparency" not in image.info:
        return _transform_to_srgb(profile, image.mode)
    return None


@functools.lru_cache(maxsize=64)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, or broken, which viewers ignore too."""
    try:
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(embedded):
            return None
        result = "RGB" if mode == "CMYK" else mode
        shared_by_threads = ImageCms.Flags.NOCACHE
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(embedded, srgb, mode, result, flags=shared_by_threads)
    except (OSError, ImageCms.PyCMSError):
        return None


def _on_white(image: Image.Image) -> Image.Image:
    mode = "L" if is_grey(image) else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)

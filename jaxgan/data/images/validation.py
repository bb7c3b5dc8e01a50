"""Decoding a source's images to learn what they are, and which are bad."""

import dataclasses
import hashlib
import json
import logging
import pathlib
from typing import NamedTuple

import numpy as np

from jaxgan.data.images import decoding, deep_pixels
from jaxgan.data.images.arrays import ArrayReader
from jaxgan.data.images.folders import FileReader
from jaxgan.data.images.image_source import ImageSource, refusal, spread
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files

_log = logging.getLogger(__name__)

_MOST_CHECKED_IN_FULL = 5000
_MOST_CHECKED_ON_REQUEST = 200_000  # Some minutes' work.
_IMAGES_SAMPLED = 64
_COMPLAINTS_SHOWN = 10


class ImageInfo(NamedTuple):
    format: str
    width: int
    height: int
    grey: bool
    aspect: float  # Width over height, once it is upright.
    transparent: bool  # Whether any pixel is less than opaque.
    extent: deep_pixels.Extent | None  # Of pixels that are not bytes.


def examine(source: ImageSource, indices: np.ndarray) -> list[ImageInfo | str]:
    """For each of these examples, what it is or what is wrong with it."""
    unscaled = dataclasses.replace(source, pixel_range=None)
    results = unscaled.map(_describe, indices, on_bad_image=str)
    with progress_bar("Checking images", len(indices), "image", iterable=results) as checked:
        found = list(checked)
    extents = [each.extent for each in found if isinstance(each, ImageInfo) and each.extent]
    deep_pixels.check_range(extents, source.pixel_range, source.name)
    return found


def sample(source: ImageSource) -> np.ndarray:
    """A few examples from all over the source."""
    run = 8 if source.costly_to_read else 1  # Neighbours in a bucket share a request.
    runs = spread(len(source), _IMAGES_SAMPLED // run)[:, None] + np.arange(run)
    return np.unique(runs % len(source))


def checked(source: ImageSource, skip_bad_images: bool) -> ImageSource:
    """With `channels` set, and bad images refused or left out. A large source is only sampled."""
    in_full = skip_bad_images or (
        len(source) <= _MOST_CHECKED_IN_FULL and not source.costly_to_read
    )
    if in_full and not isinstance(source.reader, ArrayReader):
        bad, grey = _examine_all(source)
    else:
        bad, grey = _summary(source, sample(source))
    source = dataclasses.replace(source, channels=1 if grey else 3)
    if not bad:
        return source
    complaints = list(bad.values())
    if not skip_bad_images:
        raise refusal(complaints[0])
    if len(bad) == len(source):
        raise UserError(f"No image in {source.name} can be read. {complaints[0]}")
    _log.warning(
        "Skipping %d of the %d images in %s; %s lists them all.\n  %s",
        *(len(bad), len(source), source.name, _report_path(source)),
        "\n  ".join(complaints[:_COMPLAINTS_SHOWN]),
    )
    good = source.subset(np.setdiff1d(np.arange(len(source)), list(bad)))
    return dataclasses.replace(good, warnings=(*source.warnings, *complaints))


def check_rest(source: ImageSource) -> None:
    """For `--check`: decodes the images that `checked` only sampled, or says that it does not."""
    small = len(source) <= _MOST_CHECKED_IN_FULL and not source.costly_to_read
    if small or isinstance(source.reader, ArrayReader):
        return
    is_remote = "gs://" in source.reader.describe(int(source.positions[0]))
    if is_remote or len(source) > _MOST_CHECKED_ON_REQUEST:
        _log.warning(
            "Only a sample of the %s images was decoded. `jaxgan inspect` decodes them all.",
            f"{len(source):,}",
        )
    elif bad := _examine_all(source)[0]:
        raise refusal(next(iter(bad.values())))


def _summary(source: ImageSource, indices: np.ndarray) -> tuple[dict[int, str], bool]:
    """The complaints by example, and whether all the other images are grey."""
    results = dict(zip(indices.tolist(), examine(source, indices), strict=True))
    bad = {index: result for index, result in results.items() if isinstance(result, str)}
    return bad, all(result.grey for result in results.values() if isinstance(result, ImageInfo))


def _examine_all(source: ImageSource) -> tuple[dict[int, str], bool]:
    """`_summary` of every image. It is cached, so a restart tries only the bad images again."""
    path = _report_path(source)
    try:
        report = json.loads(path.read_bytes())
        suspects, grey_so_far = np.array(list(report["bad"]), np.int64), report["grey"]
    except (OSError, ValueError, KeyError):
        suspects, grey_so_far = np.arange(len(source)), True
    bad, grey = _summary(source, suspects)
    files.write_json(path, {"bad": bad, "grey": grey and grey_so_far})
    return bad, grey and grey_so_far


def _report_path(source: ImageSource) -> pathlib.Path:
    # A folder's fingerprint covers the content of only some of its files.
    stamps = source.reader.stamps_digest if isinstance(source.reader, FileReader) else ""
    known_by = repr((source.fingerprint, stamps, source.pixel_range))
    key = hashlib.sha256(known_by.encode()).hexdigest()[:32]
    return files.cache_folder("checked-images") / f"{key}.json"


def _describe(stored: decoding.StoredImage) -> ImageInfo:
    image = decoding.open_image(stored)
    values = decoding.deep_values(stored)
    extent = None if values is None else deep_pixels.extent(values)
    kind, (width, height), grey = image.format or "pixels", image.size, decoding.is_grey(image)
    shown = decoding.load(image, smallest_side=1, keep_alpha=True)
    turned = (shown.width > shown.height) != (width > height)
    transparent = shown.mode == "RGBA" and np.asarray(shown.getchannel("A")).min() < 255
    aspect = height / width if turned else width / height
    return ImageInfo(kind, width, height, grey, aspect, bool(transparent), extent)

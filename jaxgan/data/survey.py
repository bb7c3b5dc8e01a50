"""Decoding a source's images to learn what they are, and which are bad."""

import dataclasses
import json
import logging
from typing import NamedTuple

import numpy as np

from jaxgan import files
from jaxgan.data import decoding
from jaxgan.data.image_source import ImageSource, in_windows, spread
from jaxgan.errors import UserError
from jaxgan.progress import progress_bar

_log = logging.getLogger(__name__)

_IMAGES_SAMPLED = 64
_COMPLAINTS_SHOWN = 10


class Facts(NamedTuple):
    format: str
    width: int
    height: int
    grey: bool


def examine(source: ImageSource, indices: np.ndarray) -> list[Facts | str]:
    """For each of these examples, what it is or what is wrong with it."""
    results = source.map(_facts, in_windows(indices), on_bad_image=str)
    with progress_bar("Checking images", len(indices), "image", iterable=results) as checked:
        return list(checked)


def channels_of(source: ImageSource) -> int:
    """1 if an even sample of the images is all grey, else 3. Refuses a bad image among them."""
    sample = list(source.map(_facts, in_windows(spread(len(source), _IMAGES_SAMPLED))))
    return 1 if all(isinstance(facts, Facts) and facts.grey for facts in sample) else 3


def without_bad_images(source: ImageSource) -> ImageSource:
    """Decodes everything, reports what fails and leaves it out."""
    report = files.cache_folder("bad-images") / f"{source.fingerprint}.json"
    if report.exists():
        # Only the bad ones are tried again, in case they have been mended.
        suspects = np.array(list(json.loads(report.read_bytes())), np.int64)
    else:
        suspects = np.arange(len(source))
    results = zip(suspects.tolist(), examine(source, suspects), strict=True)
    bad = {index: result for index, result in results if isinstance(result, str)}
    files.write_json(report, bad)
    if not bad:
        return source
    complaints = list(bad.values())
    if len(bad) == len(source):
        raise UserError(f"No image in {source.name} can be read. {complaints[0]}")
    _log.warning(
        "Skipping %d of the %d images in %s; %s lists them all.\n  %s",
        *(len(bad), len(source), source.name, report),
        "\n  ".join(complaints[:_COMPLAINTS_SHOWN]),
    )
    good = source.subset(np.setdiff1d(np.arange(len(source)), list(bad)))
    return dataclasses.replace(good, warnings=(*source.warnings, *complaints))


def _facts(stored: decoding.Stored) -> Facts | str:
    image = decoding.open_image(stored)
    facts = Facts(image.format or "pixels", image.width, image.height, decoding.is_grey(image))
    decoding.load(image, smallest_side=1)
    return facts

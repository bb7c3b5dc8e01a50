"""What a model does not see of the images as they are: their edges, alpha or sharpness."""

import logging

import numpy as np

from jaxgan.data.images.boxes import Size
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.display import printable
from jaxgan.settings.gan_sizes import nearest_sizes
from jaxgan.settings.images import size_in_words

_log = logging.getLogger(__name__)

_WORTH_A_NOTICE = 0.02  # The share of the average image that a crop removes.


def announce(source: ImageSource, preprocess: Preprocess, can_keep_alpha: bool = True) -> None:
    _say(logging.INFO, source, crop_notice(source.pictures, preprocess))
    _say(logging.INFO, source, enlarging_notice(source.pictures, preprocess))
    announce_transparency(source, preprocess, can_keep_alpha)


def announce_transparency(source: ImageSource, preprocess: Preprocess, can_keep: bool) -> None:
    _say(logging.WARNING, source, transparency_notice(source.pictures, preprocess, can_keep))


def _say(level: int, source: ImageSource, notice: str) -> None:
    if notice:
        _log.log(level, "%s: %s", printable.name(source.name), notice)


def cropped_shares(pictures: np.ndarray, size: Size) -> np.ndarray:
    """The share of each image's area that a crop to the proportions of `size` removes."""
    ratios = pictures["width"] / pictures["height"] * size[0] / size[1]
    return 1 - np.minimum(ratios, 1 / ratios)


def enlarging_notice(pictures: np.ndarray, preprocess: Preprocess) -> str:
    factors = [preprocess.shape[0] / pictures["height"], preprocess.shape[1] / pictures["width"]]
    factor = (np.min if preprocess.fit == "pad" else np.max)(factors, axis=0)
    if not (count := (factor > 1).sum()):
        return ""
    return (
        f"{count:,} of the {len(pictures):,} images are smaller than "
        f"{size_in_words(preprocess.shape)}, and are enlarged up to {factor.max():.2g} times."
        + " --config.data.resize=nearest keeps pixel art sharp."
        * (preprocess.resize != "nearest")
    )


def crop_notice(pictures: np.ndarray, preprocess: Preprocess) -> str:
    """Empty unless the crop removes enough to matter."""
    size = preprocess.shape[:2]
    shares = cropped_shares(pictures, size)
    if preprocess.fit != "crop" or not len(pictures) or shares.mean() < _WORTH_A_NOTICE:
        return ""
    notice = (
        f"The crop to {size_in_words(size)} removes {shares.mean():.0%} of the average image, and "
        f"up to {shares.max():.0%}. --config.data.fit=pad or stretch keeps everything."
    )
    aspect = float(np.median(pictures["width"] / pictures["height"]))
    in_proportion = (max(round(max(size) * min(each, 1)), 1) for each in (1 / aspect, aspect))
    height, width = better = nearest_sizes(*in_proportion)[0]
    if (left := cropped_shares(pictures, better).mean()) < 0.75 * shares.mean():
        notice += (
            f" With --config.data.image_height={height} --config.data.image_width={width}, "
            f"the crop removes {left:.0%}."
        )
    return notice


def transparency_notice(
    pictures: np.ndarray, preprocess: Preprocess, can_keep_alpha: bool = True
) -> str:
    """Empty unless transparency is dropped."""
    count = pictures["transparent"].sum()
    if preprocess.channels == 4 or not count:
        return ""
    notice = (
        f"Transparency is dropped from {count:,} of the {len(pictures):,} images, "
        "which are laid on white."
    )
    return notice + " --config.data.channels=4 keeps it." * can_keep_alpha

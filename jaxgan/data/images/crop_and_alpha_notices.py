"""What a model does not see of the images: what a crop removes, and their transparency."""

import logging
from collections.abc import Sequence

import numpy as np

from jaxgan.data.images import validation
from jaxgan.data.images.boxes import Size
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.images.validation import ImageInfo
from jaxgan.display import printable
from jaxgan.settings.gan_sizes import nearest_sizes
from jaxgan.settings.images import size_in_words

_log = logging.getLogger(__name__)

_WORTH_A_NOTICE = 0.02  # The share of the average image that a crop removes.


def announce(source: ImageSource, preprocess: Preprocess, can_keep_alpha: bool = True) -> None:
    """Logs both notices, from a sample of the images."""
    infos = _sampled(source)
    _say(logging.INFO, source, crop_notice(infos, preprocess))
    _say(logging.WARNING, source, transparency_notice(infos, preprocess, can_keep_alpha))


def announce_to_trained(source: ImageSource, preprocess: Preprocess) -> None:
    """For the input of a trained model, whose size and channels can no longer change."""
    notice = transparency_notice(_sampled(source), preprocess, can_keep_alpha=False)
    _say(logging.WARNING, source, notice)


def _sampled(source: ImageSource) -> list[ImageInfo]:
    results = validation.examine(source, validation.sample(source))
    return [result for result in results if isinstance(result, ImageInfo)]


def _say(level: int, source: ImageSource, notice: str) -> None:
    if notice:
        _log.log(level, "%s: %s", printable.name(source.name), notice)


def cropped_shares(infos: Sequence[ImageInfo], size: Size) -> np.ndarray:
    """The share of each image's area that a crop to the proportions of `size` removes."""
    ratios = np.array([each.aspect for each in infos]) * size[0] / size[1]
    return 1 - np.minimum(ratios, 1 / ratios)


def crop_notice(infos: Sequence[ImageInfo], preprocess: Preprocess) -> str:
    """Empty unless the crop removes enough to matter."""
    size = preprocess.shape[:2]
    shares = cropped_shares(infos, size)
    if preprocess.fit != "crop" or not infos or shares.mean() < _WORTH_A_NOTICE:
        return ""
    notice = (
        f"The crop to {size_in_words(size)} removes {shares.mean():.0%} of the average image, and "
        f"up to {shares.max():.0%}. --config.data.fit=pad or stretch keeps everything."
    )
    aspect = float(np.median([each.aspect for each in infos]))
    in_proportion = (max(round(max(size) * min(each, 1)), 1) for each in (1 / aspect, aspect))
    height, width = better = nearest_sizes(*in_proportion)[0]
    if (left := cropped_shares(infos, better).mean()) < 0.75 * shares.mean():
        notice += (
            f" With --config.data.image_height={height} --config.data.image_width={width}, "
            f"the crop removes {left:.0%}."
        )
    return notice


def transparency_notice(
    infos: Sequence[ImageInfo], preprocess: Preprocess, can_keep_alpha: bool = True
) -> str:
    """Empty unless transparency is dropped."""
    count = sum(each.transparent for each in infos)
    if preprocess.channels == 4 or not count:
        return ""
    notice = (
        f"Transparency is dropped from {count:,} of the {len(infos):,} images checked, "
        "which are laid on white."
    )
    return notice + " --config.data.channels=4 keeps it." * can_keep_alpha

"""A trained upscaler, which gives each picture back with the channels and the depth that it had."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from jaxgan.tasks.translation.model import TranslationModel

_BLEED = 9


class UpscalingModel(TranslationModel):
    keeps_channels = True
    usual_tile = 256
    _dtypes = (np.uint8, np.uint16)

    def _results(
        self, pictures: Iterable[np.ndarray], reverse: bool, tile: int
    ) -> Iterator[np.ndarray]:
        """Alpha, and any plane that the network has no room for, goes through as a grey picture."""
        channels = self.input_channels()
        for_network, for_joining = itertools.tee(_parts(each, channels) for each in pictures)
        widened = (
            np.broadcast_to(part, (*part.shape[:2], channels))
            for part in itertools.chain.from_iterable(for_network)
        )
        results = super()._results(widened, reverse, tile)
        for parts in for_joining:
            found = [_narrowed(next(results), part.shape[-1]) for part in parts]
            yield found[0] if len(found) == 1 else np.concatenate(found, axis=-1)


def _parts(picture: np.ndarray, channels: int) -> list[np.ndarray]:
    has_alpha = picture.shape[-1] in (2, 4)
    colours, alpha = (_bled(picture), [picture[..., -1:]]) if has_alpha else (picture, [])
    return np.split(colours, max(colours.shape[-1] // channels, 1), axis=-1) + alpha


def _bled(picture: np.ndarray) -> np.ndarray:
    """The colours, with those that are hidden replaced by the nearest seen, to leave no fringe."""
    import cv2

    colours, alpha = np.split(picture.astype(np.float32), [-1], axis=-1)
    total, weight = (np.atleast_3d(cv2.blur(x, (_BLEED, _BLEED))) for x in (colours * alpha, alpha))
    near = np.rint(total / np.maximum(weight, 1e-3)).clip(0, np.iinfo(picture.dtype).max)
    return np.where(alpha > 0, colours, near).astype(picture.dtype)


def _narrowed(result: np.ndarray, channels: int) -> np.ndarray:
    if result.shape[-1] == channels:
        return result
    return np.rint(result.mean(axis=-1, keepdims=True, dtype=np.float32)).astype(result.dtype)

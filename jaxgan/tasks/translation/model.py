"""A trained translator."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from jaxgan.settings import images as settings
from jaxgan.tasks.base import Model, Signature, Task, Weights
from jaxgan.tasks.translation.fakes import BACKWARD, FORWARD, of_direction
from jaxgan.tasks.translation.tiling import Translator

_LEAST_TILE = 16


class TranslationModel(Model):
    keeps_channels = False  # If not, a picture is brought to the network's channels.
    usual_tile = 512
    _dtypes: tuple[type, ...] = (np.uint8,)

    def __init__(self, task: Task, weights: Weights, translators: Mapping[str, Translator]) -> None:
        super().__init__(task, weights)
        self._translators = translators

    def translate(
        self, images: Iterable[np.ndarray], *, reverse: bool = False, tile: int | None = None
    ) -> list[np.ndarray]:
        """uint8 pictures of any sizes, as [height, width] or [height, width, channels].

        Each result has its input's size, times an upscaler's scale. `reverse` takes a CycleGAN's
        other direction, and `tile` is the side of the parts in which a large picture is computed.
        """
        if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[-1] <= 4:
            raise UserError("`images` is one picture. Put it in a list.")
        return list(self.stream(images, reverse=reverse, tile=tile))

    def stream(
        self, images: Iterable[np.ndarray], *, reverse: bool = False, tile: int | None = None
    ) -> Iterator[np.ndarray]:
        """Like `translate`, with only a few pictures in memory at a time."""
        if reverse and BACKWARD not in self._translators:
            raise UserError("This model has learnt one direction only. Drop --reverse.")
        if (tile := self.usual_tile if tile is None else tile) < _LEAST_TILE:
            raise UserError(f"--tile is {tile}, but must be at least {_LEAST_TILE}.")
        return self._results(map(self._checked, images), reverse, tile)

    def input_channels(self, reverse: bool = False) -> int:
        return self.task.facts["channels" if reverse else "input_channels"]

    def signature(self) -> Signature:
        height, width = settings.size(self.task.config.data)
        apply, scale = self._translators[FORWARD].apply, self._translators[FORWARD].scale
        shape = f"batch, {height // scale}, {width // scale}, {self.input_channels()}"
        return Signature(
            lambda weights, images: apply(of_direction(weights, FORWARD), images).clip(-1, 1),
            {"images": (shape, np.uint8)},
        )

    def _results(
        self, pictures: Iterable[np.ndarray], reverse: bool, tile: int
    ) -> Iterator[np.ndarray]:
        direction, channels = BACKWARD if reverse else FORWARD, self.input_channels(reverse)
        fitted = (
            x if x.shape[-1] == channels else Preprocess(x.shape[:2], channels)(x) for x in pictures
        )
        weights = of_direction(self.weights, direction)
        return self._translators[direction].translate(weights, fitted, tile)

    def _checked(self, image: np.ndarray) -> np.ndarray:
        pixels = np.atleast_3d(image)
        is_picture = np.ndim(image) in (2, 3) and pixels.shape[-1] <= 4 and pixels.size
        if not is_picture or pixels.dtype not in self._dtypes:
            kinds = " or ".join(each.__name__ for each in self._dtypes)
            raise UserError(
                f"A picture is {pixels.dtype} of the shape {np.shape(image)}, but must be {kinds} "
                "[height, width] or [height, width, channels]."
            )
        return pixels

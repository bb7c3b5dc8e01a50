"""A trained translator."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from jaxgan.settings import images as settings
from jaxgan.tasks.base import Model, Signature, Task, Weights
from jaxgan.tasks.translation.fakes import BACKWARD, FORWARD, of_direction
from jaxgan.tasks.translation.tiling import TILE, Translator

_LEAST_TILE = 16


class TranslationModel(Model):
    def __init__(self, task: Task, weights: Weights, translators: Mapping[str, Translator]) -> None:
        super().__init__(task, weights)
        self._translators = translators

    def translate(
        self, images: Iterable[np.ndarray], *, reverse: bool = False, tile: int = TILE
    ) -> list[np.ndarray]:
        """uint8 pictures of any sizes, as [height, width] or [height, width, channels].

        Each result has its input's size. `reverse` takes a CycleGAN's other direction, and `tile`
        is the side of the parts in which a large picture is computed.
        """
        if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[-1] <= 4:
            raise UserError("`images` is one picture. Put it in a list.")
        return list(self.stream(images, reverse=reverse, tile=tile))

    def stream(
        self, images: Iterable[np.ndarray], *, reverse: bool = False, tile: int = TILE
    ) -> Iterator[np.ndarray]:
        """Like `translate`, with only a few pictures in memory at a time."""
        direction = BACKWARD if reverse else FORWARD
        if direction not in self._translators:
            raise UserError("This model has learnt one direction only. Drop --reverse.")
        if tile < _LEAST_TILE:
            raise UserError(f"--tile is {tile}, but must be at least {_LEAST_TILE}.")
        fitted = (self._fitted(each, self.input_channels(reverse)) for each in images)
        weights = of_direction(self.weights, direction)
        return self._translators[direction].translate(weights, fitted, tile)

    def input_channels(self, reverse: bool = False) -> int:
        return self.task.facts["channels" if reverse else "input_channels"]

    def signature(self) -> Signature:
        height, width = settings.size(self.task.config.data)
        shape = f"batch, {height}, {width}, {self.input_channels()}"
        apply = self._translators[FORWARD].apply
        return Signature(
            lambda weights, images: apply(of_direction(weights, FORWARD), images).clip(-1, 1),
            {"images": (shape, np.uint8)},
        )

    @staticmethod
    def _fitted(image: np.ndarray, channels: int) -> np.ndarray:
        pixels = np.atleast_3d(image)
        if (
            np.ndim(image) not in (2, 3)
            or pixels.dtype != np.uint8
            or pixels.shape[-1] > 4
            or not pixels.size
        ):
            raise UserError(
                f"A picture is {pixels.dtype} of the shape {np.shape(image)}, but must be uint8 "
                "[height, width] or [height, width, channels]."
            )
        return (
            pixels
            if pixels.shape[-1] == channels
            else Preprocess(pixels.shape[:2], channels)(pixels)
        )

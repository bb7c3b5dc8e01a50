"""The pictures that a translation trains on, and those that are held out from it."""

import functools
import logging
from collections.abc import Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sides
from jaxgan.data.batches import require_room_in_memory, training_batches
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sides import Sides
from jaxgan.devices import host_rank
from jaxgan.settings import translation as settings
from jaxgan.tasks import holdout
from jaxgan.tasks.base import Batch, Facts

_log = logging.getLogger(__name__)

KEYS = ("input", "target")  # Of a batch.


class Pictures:
    def __init__(self, config: ConfigDict, stored: Facts | None = None) -> None:
        """A `stored` run goes on holding out what it did."""
        self.config, self._stored = config, stored or {}
        self.whole = self._open()

    @functools.cached_property
    def training(self) -> Sides:
        return self._part(self.whole, ~self._held)

    @functools.cached_property
    def held_out(self) -> Sides:
        """Without any input that training has too. There may be none."""
        scored = self._given or self._part(self.whole, self._held)
        shared = np.isin(scored.inputs.pictures["hash"], self.training.inputs.pictures["hash"])
        if shared.any():
            _log.warning(
                "%d of the %s are also trained on, and so are left out of the score.",
                *(shared.sum(), scored.inputs.describe()),
            )
        return self._part(scored, ~shared)

    @functools.cached_property
    def facts(self) -> Facts:
        inputs, targets = self.whole
        for source, preprocess in zip(self.whole, self._loading, strict=True):
            if self.config.data.in_memory:
                require_room_in_memory(source, preprocess)
        return {
            "input_channels": inputs.channels,
            "channels": targets.channels,
            "input_half": inputs.half,
            "fingerprint": inputs.fingerprint,
            "target_fingerprint": targets.fingerprint,
            "examples": len(self.training.inputs),
            "targets": len(self.training.targets),
            "held_out": int(self._held.sum()),
        }

    def batches(self, start: int) -> Iterator[Batch]:
        config, paired = self.config, self.config.data.paired
        streams = [
            training_batches(
                source,
                preprocess,
                batch_size=config.batch_size,
                # A pair's two sides come in one order, and unpaired sets each in their own.
                seed=config.seed + (0 if paired else side << 31),
                start=start,
                host=host_rank(),
                hosts=jax.process_count(),
                in_memory=config.data.in_memory,
            )
            for side, (source, preprocess) in enumerate(
                zip(self.training, self._loading, strict=True)
            )
        ]
        for number, both in enumerate(zip(*streams, strict=True), start):
            yield {
                key: self._cropped(batch["image"], [config.seed, number, 0 if paired else side])
                for side, (key, batch) in enumerate(zip(KEYS, both, strict=True))
            }

    def _open(self) -> Sides:
        return sides.open_training(self.config.data)

    def _cropped(self, images: np.ndarray, seed: list[int]) -> np.ndarray:
        """Drawn for the global batch, so that a row's crop is the same on any number of hosts."""
        config, (height, width) = self.config, settings.crop_size(self.config)
        choices = images.shape[1] - height + 1, images.shape[2] - width + 1, 1 + config.augment.flip
        draws = np.random.RandomState(seed).randint(choices, size=(config.batch_size, 3))
        own = draws[host_rank() * len(images) :]
        return np.stack(
            [
                image[top : top + height, left : left + width][:, :: -1 if mirrored else 1]
                for image, (top, left, mirrored) in zip(images, own, strict=False)
            ]
        )

    @property
    def _loading(self) -> list[Preprocess]:
        data, size = self.config.data, settings.load_size(self.config)
        return [Preprocess(size, each.channels, data.resize, data.fit) for each in self.whole]

    @functools.cached_property
    def _given(self) -> Sides | None:
        return sides.open_evaluation(self.config.data, self.whole)

    @functools.cached_property
    def _held(self) -> np.ndarray:
        inputs, share = self.whole.inputs, self.config.data.holdout
        was_held = self._stored.get("held_out")
        if not share or was_held == 0 or (not was_held and self._given):
            return np.zeros(len(inputs), bool)
        held = holdout.held_out(np.zeros(len(inputs), int), inputs.pictures["hash"], share)
        if not was_held:
            _log.info(
                "There is no data.eval_source, so %d of the %d inputs are held out for evaluation. "
                "To train on all of them, add --config.data.holdout=0.",
                *(held.sum(), len(inputs)),
            )
        return held

    def _part(self, both: Sides, chosen: np.ndarray) -> Sides:
        def some(source: ImageSource) -> ImageSource:
            return source.subset(np.flatnonzero(chosen))

        return Sides(
            some(both.inputs), some(both.targets) if self.config.data.paired else both.targets
        )

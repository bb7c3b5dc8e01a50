"""Training an upscaler: first on its pixels' error, and then against a critic."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sides
from jaxgan.data.images.image_source import spread
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sides import Sides
from jaxgan.settings import images
from jaxgan.settings import translation as settings
from jaxgan.tasks.base import Evaluator, Facts, Report, TrainingData, Update, Weights
from jaxgan.tasks.gan.terms import perceptual
from jaxgan.tasks.translation.task import COLOURS, TranslationTask
from jaxgan.tasks.upscaling import data, scores
from jaxgan.tasks.upscaling.builder import UpscalingBuilder
from jaxgan.tasks.upscaling.data import Crops
from jaxgan.tasks.upscaling.model import UpscalingModel


class UpscalingTask(TranslationTask):
    first_weights_keys = ("warm_start", "perceptual.weights")
    builder: UpscalingBuilder
    builder_class = UpscalingBuilder
    data_class = Crops

    @staticmethod
    def open_data(config: ConfigDict) -> Crops:
        return Crops(config)

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        return dict.fromkeys(("input_channels", "channels"), config.data.channels or 3)

    def describe_data(self) -> str:
        if not isinstance(self.data, Crops):
            return super().describe_data()
        config, (inputs, targets) = self.config, self.data.training
        made = f"made from them by {config.degradation.kind} degradation"
        return (
            f"crops of {images.size_in_words(settings.crop_size(config))} from {len(targets):,} "
            f"{COLOURS[self.channels[1]]} pictures ({targets.name}), at scale {self.scale}, with "
            f"inputs {f'from {inputs.name}' if config.data.target else made}"
        )

    def augmentations(self) -> list[str]:
        return (
            list(dict.fromkeys(["cropping", *super().augmentations()]))
            + ["turning"] * self.config.augment.turn
        )

    def remark_on(self, data: TrainingData) -> None:
        if isinstance(data, Crops):
            data.remark()

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        shapes = super().batch_shapes()
        return shapes if self.config.data.target else {"target": shapes["target"]}

    def schedule(self) -> list[Update]:
        return self.builder.schedule()

    def pretrained(self) -> dict[str, Weights]:
        wanted = self.config.perceptual
        own = {"perceptual": perceptual.pretrained(wanted.weights)} if wanted.weight else {}
        return super().pretrained() | own

    def describe_pretrained(self) -> str:
        wanted = self.config.perceptual
        own = f"{perceptual.weights_source(wanted.weights)}, for the perceptual term alone"
        return " and ".join(
            filter(None, [super().describe_pretrained(), own * bool(wanted.weight)])
        )

    def preview(self, weights: Weights) -> Report:
        if not (shown := self._shown):
            return Report()
        inputs, targets = shown
        rows = {"bicubic": [scores.enlarged(each, self.scale) for each in inputs]}
        rows |= {"output": list(self._upscale(weights, inputs)), "target": targets}
        fit = Preprocess(images.size(self.config.data), self.channels[1], fit="pad")
        sheet = sides.sheet({name: np.stack([*map(fit, row)]) for name, row in rows.items()})
        return Report(pictures={"samples": sheet})

    def model(self, weights: Weights) -> UpscalingModel:
        return UpscalingModel(self, weights, self.translators)

    def _upscale(self, weights: Weights, pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return self.model(weights).stream(pictures)

    def _held_out(self) -> Sides:
        """An import has no pictures of its own, but can be scored on any."""
        is_named = "fingerprint" not in self.facts and self.config.data.eval_source
        return (is_named and data.open_evaluation(self.config)) or super()._held_out()

    def _evaluator(self, held_out: Sides) -> Evaluator:
        parts = self.config, held_out, self.channels[1], self._upscale, self.devices
        return scores.Scoring(*parts).evaluator()

    def _some_pictures(self, both: Sides, most: int) -> Sequence[Any]:
        return scores.some_pairs(
            self.config, both, self.channels[1], spread(len(both.inputs), most)
        )

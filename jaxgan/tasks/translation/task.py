"""Training a translator: a GAN whose generator is given pictures."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sides
from jaxgan.data.images import notices
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sides import Sides
from jaxgan.devices import Devices
from jaxgan.errors import Unavailable, UserError
from jaxgan.flops import flops_of
from jaxgan.metrics.generative import networks as scoring_networks
from jaxgan.settings import images
from jaxgan.settings import translation as settings
from jaxgan.settings.scoring import MIN_SAMPLES
from jaxgan.tasks import modules
from jaxgan.tasks.base import OWN_DATA, Evaluator, Facts, Report, TrainingData, Update, Weights
from jaxgan.tasks.gan.adversarial import AdversarialTask
from jaxgan.tasks.gan.schedule import critic_schedule
from jaxgan.tasks.translation.builder import TranslationBuilder
from jaxgan.tasks.translation.data import KEYS, Pictures
from jaxgan.tasks.translation.fakes import FORWARD, of_direction
from jaxgan.tasks.translation.model import TranslationModel
from jaxgan.tasks.translation.networks import input_shape
from jaxgan.tasks.translation.scores import Scoring
from jaxgan.tasks.translation.tiling import Translator

_log = logging.getLogger(__name__)

COLOURS = {1: "grey", 3: "colour", 4: "RGBA"}


class TranslationTask(AdversarialTask):
    free_keys = ("preview_size", "folding", "remat", "heads.weights")
    input_keys = ("critic_steps", "batch_size", "augment.crop", *images.SIZE_KEYS)
    draws_pictures = True
    builder: TranslationBuilder
    builder_class = TranslationBuilder
    data_class = Pictures

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        self.channels = facts["input_channels"], facts["channels"]
        shape = (*settings.crop_size(config), facts["channels"])
        self.scale = config.model.get("scale", 1)
        spec = modules.Spec(
            shape, 1, self.dtype, config, devices.kind, self.channels[0], self.scale
        )
        self.use_builder(self.builder_class(spec, devices))
        self.translators = {
            way: Translator(generator, devices, self.scale)
            for way, generator in self.builder.generators.items()
        }

    @staticmethod
    def open_data(config: ConfigDict) -> Pictures:
        return Pictures(config)

    @classmethod
    def reopen_data(cls, config: ConfigDict, facts: Facts) -> Pictures:
        return cls.data_class(config, facts)

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        return {
            "input_channels": config.data.channels or 3,
            "channels": config.data.target_channels or 3,
        }

    def check_data(self, data: TrainingData) -> None:
        """Opening a source has decoded it."""

    def describe_data(self) -> str:
        data = self.config.data
        if not isinstance(self.data, Pictures):
            return "pictures from Python"
        inputs, targets = (
            f"{len(each):,} {COLOURS[each.channels]} pictures"
            f" ({f'the {each.half} halves of ' if each.half else ''}{each.name})"
            for each in self.data.training
        )
        kind = "paired with" if data.paired else "to the look of"
        return f"{inputs} {kind} {targets}, at {images.size_in_words(images.size(data))}"

    def augmentations(self) -> list[str]:
        crops = settings.crop_size(self.config) != settings.load_size(self.config)
        return ["cropping"] * crops + super().augmentations()

    def remark_on(self, data: TrainingData) -> None:
        for source in data.training if isinstance(data, Pictures) else ():
            notices.announce(source, Preprocess.of(self.config.data, source.channels))

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        spec, rows = self.builder.spec, self.config.batch_size
        return {
            key: jax.ShapeDtypeStruct((rows, *shape), np.uint8)
            for key, shape in zip(KEYS, (input_shape(spec), spec.shape), strict=True)
        }

    def schedule(self) -> list[Update]:
        return critic_schedule(
            self.builder, self.builder.cycle_update if self.config.cycle.weight else None
        )

    def warm_start(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        """An export has only the average. A direction that either side lacks is left out."""
        average = {
            name: {way: each[way] for way in each if way in self.translators}
            for name, each in players["average"].items()
        }
        critics = {
            name: players[name]
            for name in players
            if name.endswith("critic") and name in self.state_shapes
        }
        return critics | {"generator": average, "average": average} | self.pretrained()

    def evaluator(self) -> Evaluator | None:
        config = self.config
        if self.facts.get(OWN_DATA) or (config.eval.features == "none" and not config.data.paired):
            return None
        if len((held_out := self._held_out()).inputs) < MIN_SAMPLES:
            _log.warning("Fewer than %d pictures are held out, so nothing is scored.", MIN_SAMPLES)
            return None
        return self._evaluator(held_out)

    def evaluation_flops(self) -> float:
        weights = of_direction(self.state_shapes["average"].variables, FORWARD)
        picture = np.zeros((1, *input_shape(self.builder.spec)), np.uint8)
        crops = np.prod(images.size(self.config.data)) / np.prod(settings.crop_size(self.config))
        translating = crops * flops_of(self.translators[FORWARD].apply, weights, picture)
        return float(
            self.config.eval.samples
            * (translating + scoring_networks.flops_per_image(self.config.eval))
        )

    def preview(self, weights: Weights) -> Report:
        if not (shown := self._shown):
            return Report()
        inputs, targets = shown
        rows = {"input": inputs, "output": np.stack(self.model(weights).translate(inputs))}
        rows["target" if self.config.data.paired else "target's look"] = targets
        return Report(pictures={"samples": sides.sheet(rows)})

    def model(self, weights: Weights) -> TranslationModel:
        return TranslationModel(self, weights, self.translators)

    def _held_out(self) -> Sides:
        return self._pictures().held_out

    def _evaluator(self, held_out: Sides) -> Evaluator:
        return Scoring(self.config, held_out, self.channels, self.translators[FORWARD]).evaluator()

    def _some_pictures(self, both: Sides, most: int) -> Sequence[Any]:
        return sides.some_pictures(both, self.config.data, self.channels, most)

    def _pictures(self) -> Pictures:
        if not isinstance(self.data, Pictures):
            if "fingerprint" not in self.facts:
                raise UserError(
                    "This model does not know its training pictures, so it cannot be scored."
                )
            self.data = self.reopen_data(self.config, self.facts)
        if self.data.facts["fingerprint"] != self.facts["fingerprint"] and self.facts["held_out"]:
            raise UserError(
                f"{self.config.data.source} has changed since training, so its held-out part is "
                "unknown."
            )
        return self.data

    @functools.cached_property
    def _shown(self) -> Sequence[Any]:
        """Held-out inputs and targets, or else training ones; none if they are out of reach."""
        try:
            data = self._pictures()
        except Unavailable:
            raise
        except UserError:
            return []
        both = data.held_out if len(data.held_out.inputs) else data.training
        return self._some_pictures(both, self.config.preview_size or 6)

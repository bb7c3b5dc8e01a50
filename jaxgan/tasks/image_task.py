"""What all tasks that train on images have in common: their data, and their classes."""

import functools
import logging
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sources
from jaxgan.data.images import notices
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import ImageSource
from jaxgan.devices import Devices
from jaxgan.errors import Unavailable, UserError
from jaxgan.sampling.classes import HasClasses
from jaxgan.settings import images
from jaxgan.tasks.base import OWN_DATA, Facts, Model, Task, TrainingData
from jaxgan.tasks.real_images import RealImages, is_conditional, preprocess_for

_log = logging.getLogger(__name__)


class ImageTask(Task):
    """A task whose batches hold a uint8 "image" and an int32 "label", from `config.data`."""

    input_keys: ClassVar[tuple[str, ...]] = ("batch_size", *images.SIZE_KEYS)

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        self.classes = max(len(facts["class_names"]), 1)
        self.image_shape = (*images.size(config.data), facts["channels"])

    @functools.cached_property
    def preprocess(self) -> Preprocess:
        """How a stored image becomes one of `image_shape`."""
        return preprocess_for(self.config.data, self.facts)

    @staticmethod
    def open_data(config: ConfigDict) -> RealImages:
        images.check(config)
        source = sources.open_training_source(config.data)
        if source.multi_label and is_conditional(config):
            has_switch = "conditional" in config.get("model", {})
            key = "model.conditional" if has_switch else "data.use_labels"
            raise UserError(
                f"{source.name} has several labels for each image, but this model takes one. "
                f"Ignore them with --config.{key}=false."
            )
        return RealImages(config, source)

    @classmethod
    def reopen_data(cls, config: ConfigDict, facts: Facts) -> TrainingData:
        data = cls.open_data(config)
        return data.as_in(facts) if isinstance(data, RealImages) else data

    def real_images(self) -> RealImages:
        """The task's training data. A job has it open already."""
        if self.facts.get(OWN_DATA):
            raise UserError("This run got its batches from Python, so its images are unknown.")
        self.data = self.data or self.reopen_data(self.config, self.facts)
        if not isinstance(self.data, RealImages):
            raise UserError("This task opens its own data, so its images are unknown.")
        return self.data

    @functools.cached_property
    def trained_on(self) -> ImageSource | None:
        """The training images, unless they are out of reach, as an export's are."""
        try:
            return self.real_images().source
        except Unavailable:
            raise
        except UserError as error:
            _log.info(
                "The training images are not at hand, so no score can look for copies of them."
            )
            _log.debug("%s", error)
            return None

    def held_out_images(self, kind: type[RealImages] = RealImages) -> ImageSource | None:
        """The evaluation data, or else the part that was held out of the training split."""
        data = self.config.data
        if self.facts.get(OWN_DATA) and not data.eval_source:
            return None
        was_held = self.facts.get("held_out") and not (data.eval_source or data.eval_split)
        if not was_held:
            return kind.open_own_evaluation(data)
        if (real := self.real_images()).stored and not real.is_as_stored:
            raise UserError(
                f"{real.whole.name} has changed since training, so its held-out part is unknown. "
                "Name the images to score on, with --source or --config.data.eval_source."
            )
        return real.held_out

    def unseen(self, source: ImageSource) -> ImageSource:
        """`source` without the images that training has too. It may be empty."""
        if self.trained_on is None:
            return source
        shared = np.isin(source.pictures["hash"], self.trained_on.pictures["hash"])
        if shared.any() and not shared.all():
            _log.warning(
                "%d of the %s are also trained on, and so are left out of the score.",
                *(shared.sum(), source.describe()),
            )
        return source.subset(np.flatnonzero(~shared))

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        classes = (config.data.num_classes or 1000) if is_conditional(config) else 0
        return {
            "class_names": list(map(str, range(classes))),
            "channels": config.data.channels or 3,
        }

    def check_data(self, data: TrainingData) -> None:
        """Opening a source has decoded it, and a batch would fetch a whole window of a bucket."""

    def remark_on(self, data: TrainingData) -> None:
        """Says what training does not see of the images."""
        if isinstance(data, RealImages):
            notices.announce(data.source, self.preprocess, can_keep_alpha=data.can_keep_alpha)

    def describe_data(self) -> str:
        facts, data, count = self.facts, self.config.data, len(self.facts["class_names"])
        classes = f"with {count:,} flags" if facts.get("multi_label") else f"of {count:,} classes"
        colour = {1: "grey", 3: "colour", 4: "RGBA"}[facts["channels"]]
        split = self.data.whole.split if isinstance(self.data, RealImages) else ""
        origin = (
            "Python" if facts.get(OWN_DATA) else data.source + f" (split {split})" * bool(split)
        )
        return (
            f"{facts['examples']:,} {colour} images {classes if count else 'without classes'} "
            f"at {images.size_in_words(self.image_shape)}, from {origin}"
        )

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        rows = self.config.batch_size
        return {
            "image": jax.ShapeDtypeStruct((rows, *self.image_shape), jnp.uint8),
            "label": jax.ShapeDtypeStruct((rows,), jnp.int32),
        }


class ImageModel(Model, HasClasses):
    """The model of an ImageTask, which knows its classes by name and by number."""

    task: ImageTask

    @property
    def class_names(self) -> list[str]:
        return self.task.facts["class_names"]

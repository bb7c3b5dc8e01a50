"""What all tasks that train on images have in common: their data, and their classes."""

import dataclasses
import functools
import logging
from collections.abc import Iterator
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sources
from jaxgan.data.batches import require_room_in_memory, training_batches
from jaxgan.data.images import crop_and_alpha_notices, validation
from jaxgan.data.images.folders import FileReader
from jaxgan.data.images.resizing import Preprocess
from jaxgan.devices import Devices, host_rank
from jaxgan.errors import UserError
from jaxgan.sampling.classes import HasClasses
from jaxgan.settings import images
from jaxgan.tasks.base import Batch, Facts, Model, Task, TrainingData

_log = logging.getLogger(__name__)


@dataclasses.dataclass(eq=False)
class RealImages:
    """The training data of an `ImageTask`."""

    config: ConfigDict
    source: sources.ImageSource
    can_keep_alpha: ClassVar[bool] = True

    @functools.cached_property
    def facts(self) -> Facts:
        source, data = self.source, self.config.data
        conditional = _is_conditional(self.config) and len(source.class_names) > 1
        facts: Facts = {
            "channels": data.channels or source.channels,
            "fingerprint": source.fingerprint,
            "class_names": list(source.class_names) if conditional else [],
            "examples": len(source),
        }
        if isinstance(source.reader, FileReader):  # Its fingerprint samples the files' content.
            facts["contents"] = source.reader.contents_digest
        if source.packed and source.packed.size == images.size(data):
            facts["packed_resize"] = source.packed.resize
            if source.packed.resize != data.resize:
                _warn_of_packing(source.name, "resize", source.packed.resize, data.resize)
        if (fit := source.fit_at(images.size(data), data.fit)) != data.fit:
            facts["packed_fit"] = fit
            _warn_of_packing(source.name, "fit", fit, data.fit)
        if data.in_memory:
            require_room_in_memory(source, _preprocess(data, facts))
        return facts

    def batches(self, start: int) -> Iterator[Batch]:
        for batch in training_batches(
            self.source,
            _preprocess(self.config.data, self.facts),
            batch_size=self.config.batch_size,
            seed=self.config.seed,
            start=start,
            host=host_rank(),
            hosts=jax.process_count(),
            in_memory=self.config.data.in_memory,
        ):
            if not self.facts["class_names"]:
                batch["label"] = np.zeros(len(batch["image"]), np.int32)
            yield batch


@functools.cache  # A job may open its data several times.
def _warn_of_packing(name: str, key: str, packed: str, configured: str) -> None:
    _log.warning(
        f"{name} was packed with the {packed} {key}, so this run uses that for all its images, "
        f"and not config.data.{key}={configured}. To have that, pack with --{key} {configured}."
    )


def _preprocess(data: ConfigDict, facts: Facts) -> Preprocess:
    as_packed = {key: facts.get(f"packed_{key}", data[key]) for key in ("resize", "fit")}
    return dataclasses.replace(Preprocess.of(data, facts["channels"]), **as_packed)


def _is_conditional(config: ConfigDict) -> bool:
    return config.get("model", {}).get("conditional", True)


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
        return _preprocess(self.config.data, self.facts)

    @staticmethod
    def open_data(config: ConfigDict) -> RealImages:
        images.check(config)
        source = sources.open_training_source(config.data)
        if source.multi_label and _is_conditional(config):
            has_switch = "conditional" in config.get("model", {})
            key = "model.conditional" if has_switch else "data.use_labels"
            raise UserError(
                f"{source.name} has several labels for each image, but this model takes one. "
                f"Ignore them with --config.{key}=false."
            )
        return RealImages(config, source)

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        classes = (config.data.num_classes or 1000) if _is_conditional(config) else 0
        return {
            "class_names": list(map(str, range(classes))),
            "channels": config.data.channels or 3,
        }

    def check_data(self, data: TrainingData) -> None:
        """Decodes the images, but reads no batch, which would fetch a whole window of a bucket."""
        if isinstance(data, RealImages) and not self.config.data.skip_bad_images:
            validation.check_rest(data.source)

    def remark_on(self, data: TrainingData) -> None:
        """Says what training does not see of the images. Only one host looks."""
        if isinstance(data, RealImages) and jax.process_index() == 0:
            crop_and_alpha_notices.announce(
                data.source, self.preprocess, can_keep_alpha=data.can_keep_alpha
            )

    def describe_data(self) -> str:
        facts, data, count = self.facts, self.config.data, len(self.facts["class_names"])
        classes = f"with {count:,} flags" if facts.get("multi_label") else f"of {count:,} classes"
        colour = {1: "grey", 3: "colour", 4: "RGBA"}[facts["channels"]]
        return (
            f"{facts['examples']:,} {colour} images {classes if count else 'without classes'} "
            f"at {images.size_in_words(self.image_shape)}, from {data.source}"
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

"""What tasks that generate images have in common: their data, and their classes."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import sources
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.settings import images
from jaxgan.tasks.base import Batch, Facts, Model, Task, TrainingData
from jaxgan.tasks.images import describe_training_images, facts_of, host_batches

Classes = Sequence[int | str] | int | str


@dataclasses.dataclass(frozen=True)
class RealImages:
    config: ConfigDict
    source: sources.ImageSource

    @functools.cached_property
    def facts(self) -> Facts:
        source = self.source
        conditional = _is_conditional(self.config) and len(source.class_names) > 1
        return facts_of(source, self.config) | {
            "class_names": list(source.class_names) if conditional else [],
            "examples": len(source),
        }

    def batches(self, start: int) -> Iterator[Batch]:
        facts = self.facts
        for batch in host_batches(self.source, self.config, facts, start):
            if not facts["class_names"]:
                batch = {**batch, "label": np.zeros(len(batch["image"]), np.int32)}
            yield batch


def _is_conditional(config: ConfigDict) -> bool:
    return config.get("model", {}).get("conditional", True)


class ImageTask(Task):
    """A task whose batches hold a uint8 "image" and an int32 "label", from `config.data`."""

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        self.classes = max(len(facts["class_names"]), 1)
        self.image_shape = (config.data.image_size, config.data.image_size, facts["channels"])

    @staticmethod
    def open_data(config: ConfigDict) -> RealImages:
        images.check(config)
        source = sources.open_training_source(config.data)
        if source.multi_label and _is_conditional(config):
            key = (
                "model.conditional"
                if "conditional" in config.get("model", {})
                else "data.use_labels"
            )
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
        """Opening the images has decoded a few. A batch would fetch a whole window of records."""

    def describe_data(self) -> str:
        return describe_training_images(self.config, self.facts)

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        rows = self.config.batch_size
        return {
            "image": jax.ShapeDtypeStruct((rows, *self.image_shape), jnp.uint8),
            "label": jax.ShapeDtypeStruct((rows,), jnp.int32),
        }


class ImageModel(Model):
    """The model of an ImageTask, which knows its classes by name and by number."""

    task: ImageTask

    @property
    def class_names(self) -> list[str]:
        """Empty if the model is unconditional."""
        return self.task.facts["class_names"]

    def cycle_labels(self, count: int, classes: Classes = ()) -> np.ndarray:
        """`count` labels that go round `classes`."""
        if count < 1:
            raise UserError(f"The number of samples is {count}, but must be at least 1.")
        return np.resize(self.class_numbers(classes), count)

    def class_numbers(self, classes: Classes = ()) -> np.ndarray:
        """The numbers of the classes named or numbered; by default, of all of them."""
        if isinstance(classes, str | int | np.integer):
            classes = [classes]
        if not len(classes):
            return np.arange(self.task.classes, dtype=np.int32)
        return np.array([self._class_number(each) for each in classes], np.int32)

    def _class_number(self, name: int | str) -> int:
        names, count = self.class_names, self.task.classes
        if isinstance(name, str) and name in names:
            return names.index(name)
        if str(name).isdecimal() and int(name) < count:
            return int(name)
        alike = [n for n, each in enumerate(names) if each.casefold() == str(name).casefold()]
        if len(alike) == 1:
            return alike[0]
        if not names:
            raise UserError(f"There is no class {name!r}: this model is unconditional.")
        listed = ", ".join(names[:12]) + (", ..." if count > 12 else "")
        raise UserError(f"There is no class {name!r}. Give 0 to {count - 1}, or a name: {listed}.")

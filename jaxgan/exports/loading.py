"""Opening a trained model."""

import os

from jaxgan import environment
from jaxgan.devices import Devices
from jaxgan.tasks.base import Model
from jaxgan.training.workdir.stored import read_stored


def load(
    path: str | os.PathLike[str], step: int | None = None, devices: Devices | None = None
) -> Model:
    """The model in a workdir (by default at its newest step) or in an export.

    It is a GanModel, a LanguageModel, a ClassifierModel, or the model of a user's task. No data is
    read. Only a path on gs:// loads TensorFlow, whose client reads it.
    """
    environment.initialize()
    stored = read_stored(path, devices or Devices.of(), step)
    return stored.task.model(stored.task.devices.replicate(stored.weights))

"""Writing another program's networks as a workdir."""

import jax
import numpy as np
from etils import epath

from jaxgan.io import files, outputs
from jaxgan.tasks.base import Task
from jaxgan.tasks.gan.critic import HISTORY, first_history
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.workdir import arrays, guard
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest

_FILES = r"config\.json|checkpoints/.*"


def check_folder(out: epath.PathLike) -> None:
    """Refuses a folder that `write` could not fill, before the slow reading."""
    outputs.check_folder(out, _FILES)
    guard.check_name(files.absolute(out))


def first_statistics(task: Task) -> arrays.Table:
    """The arrays of a new GAN's state that belong to no network and no optimiser."""
    assert isinstance(task, GanTask)
    first = {"critic": {"stats": {HISTORY: first_history()}}}
    first_augmentation = task.builder.augmentation().init()
    path = jax.tree.map(
        lambda each: np.zeros(each.shape, each.dtype), task.state_shapes.get("path")
    )
    return arrays.flatten(first | {"augment": first_augmentation, "path": path})


def write(out: epath.PathLike, manifest: Manifest, step: int, state: arrays.Table) -> None:
    folder = files.absolute(out)
    with outputs.filling(out, _FILES), Checkpoints(folder, keep=1) as checkpoints:
        checkpoints.save(step, state)
        checkpoints.wait()
        manifest.write(folder)

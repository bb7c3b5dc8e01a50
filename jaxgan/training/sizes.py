"""The limits on a task's model and input, checked from shapes alone, with nothing allocated."""

import math

import jax

from jaxgan.errors import UserError
from jaxgan.settings import limits, loading
from jaxgan.tasks.base import Task

_INPUT_KEYS = ("batch_size", "critic_steps", "data.image_size", "data.window")


def batch_bytes(task: Task) -> int:
    batch = jax.tree.leaves(task.batch_shapes())
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in batch)


def check_sizes(task: Task) -> None:
    settings = loading.flatten(task.config)
    reads = sum(update.reads_batch for update in task.schedule())
    keys = [key for key in _INPUT_KEYS if key in settings]
    limits.check_bytes(reads * batch_bytes(task), "The input of one step", keys)
    for name, player in task.state_shapes.items():
        count = sum(math.prod(array.shape) for array in jax.tree.leaves(player.params))
        if count > limits.MAX_PARAMETERS:
            sizes = [
                f"config.{key} ({settings[key]})"
                for key in limits.MAXIMA
                if key.startswith("model.") and settings.get(key)
            ]
            raise UserError(
                f"The {name} would have {count:,} parameters, but the limit is "
                f"{limits.MAX_PARAMETERS:,}. Lower {' or '.join(sizes) or 'its sizes'}."
            )

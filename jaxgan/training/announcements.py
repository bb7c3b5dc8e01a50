"""What a job says before its first step: its data, its devices and where its weights come from."""

import itertools
import logging

import jax
from etils import epath

from jaxgan.display import printable
from jaxgan.tasks.base import Evaluator, Task, TrainingData
from jaxgan.training.periods import Periods
from jaxgan.training.workdir import arrays

_log = logging.getLogger(__name__)


def announce_data(task: Task, data: TrainingData) -> None:
    _say(f"Training on {task.describe_data() or 'the data'}.")
    if (kinds := task.augmentations()) is not None:
        _say(f"Augmenting by {', '.join(kinds)}." if kinds else "The data is not augmented.")
    task.remark_on(data)


def announce_scoring(evaluator: Evaluator | None) -> None:
    against = f" against {evaluator.reference}" if evaluator and evaluator.reference else ""
    _say(f"Scoring {evaluator.goal}{against}." if evaluator else "This job scores nothing.")


def announce_weights(task: Task, step: int | None, given: arrays.Table | None) -> None:
    """`step` is the checkpoint to resume from, and `given` replaces a new run's initial values."""
    if step is not None:
        _say(f"Resuming at step {step}.")
    elif task.config.warm_start:
        _say(f"Starting from the weights of {task.config.warm_start}, with new optimisers.")
    elif given:
        source = task.describe_pretrained()
        _say(f"Starting from pretrained weights{f' ({source})' if source else ''}.")
    else:
        _say("Starting afresh, from random weights.")


def announce_devices(task: Task) -> None:
    devices, count = task.devices, jax.process_count()
    sizes = {
        name: sum(array.size for array in jax.tree.leaves(player.params))
        for name, player in task.state_shapes.items()
        if player.optimizer_state
    }
    _say(
        f"{devices.count} x {devices.kind} on {count} host{'s' * (count > 1)}, batch "
        f"{task.config.batch_size} ({task.config.batch_size // devices.count} per device), "
        f"{task.dtype}. Parameters: {', '.join(f'{name} {n:,}' for name, n in sizes.items())}."
    )


def announce_pictures(task: Task, workdir: epath.Path, periods: Periods, start: int) -> None:
    if task.draws_pictures and start < task.config.steps:
        first = next(step for step in itertools.count(start + 1) if step in periods.preview)
        _say(f"Pictures go to {workdir / 'samples'}, from step {first:,} on.")


def _say(line: str) -> None:
    _log.info("%s", printable.name(line))

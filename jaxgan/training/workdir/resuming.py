"""Whether a run may go on under the config that it is now given."""

import fnmatch
import logging

from etils import epath

from jaxgan.errors import UserError
from jaxgan.tasks.base import Task
from jaxgan.training.workdir import arrays, differences
from jaxgan.training.workdir.manifest import Manifest

_log = logging.getLogger(__name__)

# A resume may change these keys, since they do not affect the trained weights. A task adds its own.
_FREE = ["steps", "max_hours", "log_every", "checkpoint_every", "eval_every", "sample_every"]
_FREE += ["keep_checkpoints", "best_weights_only", "profile_*", "eval.*", "shard_optimizer"]
_FREE += ["data.eval_source", "data.eval_split", "data.index_dir", "data.in_memory"]
_FREE += ["revision"]  # The keys that it decides are compared instead.
_DATA_LOCATION = ["data.source", "data.data_dir"]


def read_workdir(workdir: epath.Path) -> Manifest | None:
    """The manifest, or None if nothing has run there. Refuses a folder with another use."""
    manifest = Manifest.read(workdir)
    if manifest and manifest.kind != "workdir":
        raise UserError(
            f"{workdir} is an export. To train on from it, choose a new --workdir and add "
            f"--config.warm_start={workdir}."
        )
    if not manifest and (workdir / "checkpoint").exists():
        raise UserError(
            f"{workdir} holds TensorFlow checkpoints. Convert them with "
            f"`jaxgan import-tfgan {workdir} --out NEW_FOLDER`, and train in that folder."
        )
    checkpoints = workdir / "checkpoints"
    if not manifest and checkpoints.exists() and any(checkpoints.iterdir()):
        raise UserError(
            f"{workdir} has checkpoints but no config.json. Put that file back, or choose "
            "another --workdir."
        )
    return manifest


def check_changes(workdir: epath.Path, before: Manifest, task: Task, allowed: bool) -> None:
    if before.imported and before.config.model.get("blocks") == "stylegan2":
        raise UserError(
            f"{workdir} is an imported snapshot, which has no run to resume. To train on from it, "
            f"choose a new --workdir, with --config=configs/stylegan2.py:finetune "
            f"--config.warm_start={workdir}."
        )
    if task.schedule_depends_on_steps and before.config.steps != task.config.steps:
        _log.warning(
            "config.steps has changed from %d to %d, which moves the learning rate's schedule. "
            "The run will differ from one that began with %d.",
            before.config.steps,
            task.config.steps,
            task.config.steps,
        )
    changes = _changes(before, task)
    if not changes:
        return
    listed = "\n".join(changes[:12] + ["  ..."] * (len(changes) > 12))
    opening = f"The run in {workdir} was started with other settings:\n{listed}\n"
    old, new = (arrays.flatten(each.state_shapes) for each in (before.task(task.devices), task))
    if arrays.shape_mismatch(old, new) or arrays.shape_mismatch(new, old):
        raise UserError(
            f"{opening}Its checkpoints do not fit the new ones. Undo that, or choose another "
            "--workdir."
        )
    if before.imported:
        return
    if not allowed:
        raise UserError(
            f"{opening}Undo that, choose another --workdir, or add --allow_changes to go on with "
            "the new ones."
        )
    _log.warning("%sGoing on with the new ones.", opening)


def _changes(before: Manifest, task: Task) -> list[str]:
    # A fact that the stored run lacks is newer than the run, and says nothing of its data.
    of_data = differences.lines(before.facts, task.facts, before.facts, "the data's ")
    free = [*_FREE, *task.free_keys]
    free += [] if of_data or not before.facts else _DATA_LOCATION  # The same data may have moved.
    if before.config.task != task.config.task:
        return [f"  config.task: {before.config.task!r} -> {task.config.task!r}"]
    old, new = differences.settings(before.config), differences.settings(task.config)
    bound = [key for key in old | new if not any(fnmatch.fnmatch(key, each) for each in free)]
    return differences.lines(old, new, bound, "config.") + of_data

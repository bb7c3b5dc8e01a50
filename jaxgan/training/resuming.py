"""Whether a run may go on under the config that it is now given."""

import fnmatch
import logging
from typing import Any

from etils import epath

from jaxgan.errors import UserError
from jaxgan.settings.loading import flatten
from jaxgan.tasks.base import Task
from jaxgan.training import arrays
from jaxgan.training.manifest import Manifest

_log = logging.getLogger(__name__)

# These leave the trained weights as they would have been, within rounding.
_FREE = ["steps", "log_every", "checkpoint_every", "eval_every", "sample_every", "keep_checkpoints"]
_FREE += ["profile_*", "eval.*", "health.*", "preview_size", "folding", "remat", "shard_optimizer"]
_FREE += ["data.eval_source", "data.eval_split", "data.index_dir", "data.in_memory"]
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
    if (
        not manifest
        and (workdir / "checkpoints").exists()
        and any((workdir / "checkpoints").iterdir())
    ):
        raise UserError(
            f"{workdir} has checkpoints but no config.json. Put that file back, or choose "
            "another --workdir."
        )
    return manifest


def check_changes(workdir: epath.Path, before: Manifest, task: Task, allowed: bool) -> None:
    changes = _changes(before, task)
    if not changes:
        return
    listed = "\n".join(changes[:12] + ["  ..."] * (len(changes) > 12))
    opening = f"The run in {workdir} was started with other settings:\n{listed}\n"
    old, new = (arrays.by_name(each.state_shapes) for each in (before.task(task.devices), task))
    if arrays.misfit(old, new) or arrays.misfit(new, old):
        raise UserError(
            f"{opening}Its checkpoints do not fit the new ones. Undo that, or choose another "
            "--workdir."
        )
    if "fingerprint" not in before.facts:
        return  # An imported run: nothing is known of its data and settings but their sizes.
    if not allowed:
        raise UserError(
            f"{opening}Undo that, choose another --workdir, or add --allow_changes to go on with "
            "the new ones."
        )
    _log.warning("%sGoing on with the new ones.", opening)


def _changes(before: Manifest, task: Task) -> list[str]:
    facts = {name: (value, task.facts.get(name)) for name, value in before.facts.items()}
    of_data = [
        _line(f"the data's {name}", *pair) for name, pair in facts.items() if pair[0] != pair[1]
    ]
    free = _FREE if of_data else _FREE + _DATA_LOCATION  # The same data may have moved.
    if before.config.task != task.config.task:
        return [_line("config.task", before.config.task, task.config.task)]
    old, new = flatten(before.config), flatten(task.config)
    return [
        _line(f"config.{key}", old[key], new[key])
        for key in new
        if old[key] != new[key] and not any(fnmatch.fnmatch(key, each) for each in free)
    ] + of_data


def _line(name: str, old: Any, new: Any) -> str:
    return f"  {name}: {old!r:.70} -> {new!r:.70}"

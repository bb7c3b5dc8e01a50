"""A run is its workdir: the config with which a job goes on there, and what it may change."""

import dataclasses
import fnmatch
import logging
import os
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.registry import TASKS
from jaxgan.settings import loading, paths
from jaxgan.tasks.base import EARLIER_FINGERPRINT, OTHER_READING, OWN_DATA, Task, TrainingData
from jaxgan.training.workdir import arrays, differences, manifest, own_code
from jaxgan.training.workdir.manifest import Manifest

_log = logging.getLogger(__name__)

# A resume may change these keys, since they do not affect the trained weights. A task adds its own.
_FREE = ["steps", "max_hours", "log_every", "checkpoint_every", "eval_every", "sample_every"]
_FREE += ["eval_early", "best_weights_only", "profile_*", "eval.*", "shard_*"]
_FREE += ["data.eval_*", "data.index_dir", "data.in_memory"]
# These are free for as long as they lead to the same data.
_FINDING_DATA = ["data.source", "data.target", "data.data_dir", "data.split", "data.labels_file"]
_FINDING_DATA += ["data.class_names_file", "data.check_layout", "data.encoding"]
_SAME_FILES_MAY_CHANGE = ("fingerprint", "contents", "examples", "held_out", "training_characters")
_MOST_LINES = 12


@dataclasses.dataclass(frozen=True)
class Named:
    """What the user has given, from which `config_for` makes a job's config."""

    config: ConfigDict | str  # A whole config; or a recipe's name, a config.json's, or nothing.
    overrides: Mapping[str, Any]
    fallback: str = ""  # The recipe for a new run, if `config` is empty.


def read_workdir(workdir: epath.Path) -> Manifest | None:
    """The manifest, or None if nothing has run there. Refuses a folder with another use."""
    found, quoted = Manifest.read(workdir), shlex.quote(str(workdir))
    if found and found.kind != "workdir":
        raise UserError(
            f"{workdir} is an export. To train on from it, choose a new --workdir and add "
            f"--config.warm_start={quoted}"
        )
    if not found and (workdir / "checkpoint").exists():
        raise UserError(
            f"{workdir} holds TensorFlow checkpoints. Convert them with "
            f"`jaxgan import-tfgan {quoted} --out NEW_FOLDER`, and train in that folder."
        )
    checkpoints = workdir / "checkpoints"
    if not found and checkpoints.exists() and any(checkpoints.iterdir()):
        raise UserError(
            f"{workdir} has checkpoints but no config.json. Put that file back, or choose "
            "another --workdir."
        )
    return found


def config_for(
    named: Named, workdir: epath.Path, before: Manifest | None, has_work: bool
) -> ConfigDict:
    """The stored config with the overrides, unless a whole config or another recipe is given."""
    if isinstance(name := named.config, ConfigDict):
        config = loading.customised(name, named.overrides)
    elif before and (not name or (has_work and _began_with(before, loading.recipe_named(name)))):
        _log.info("Going on with the config that is stored in %s.", workdir)
        own_code.require_registered(before.config, before.code)
        return loading.customised(before.config, named.overrides)
    elif not (name := name or named.fallback):
        raise UserError(
            f"{workdir} holds no run to continue. To start one, name a config, such as "
            "--config=configs/sagan.py:quick."
        )
    elif (path := files.absolute(name)).name == manifest.FILE_NAME:
        other = manifest.read_model_manifest(path.parent)
        config = loading.customised(other.config, named.overrides)
    else:
        config = loading.load_config(name, named.overrides)
    if before and has_work and before.config.task == config.task:
        _keep_unnamed(config, before)
    return config


def _began_with(before: Manifest, recipe: str) -> bool:
    """A run that does not say is taken at the user's word, which can do it no harm."""
    if recipe and before.recipe is None and not before.imported:
        return loading.RECIPES[recipe.partition(":")[0]] == before.config.task
    return bool(recipe) and before.recipe == recipe


def _keep_unnamed(config: ConfigDict, before: Manifest) -> None:
    """Unless it has values of its own, a whole config keeps the warm start and migrated keys."""
    defaults = loading.default_config(config.task)
    for key in ("warm_start", *before.migrated):
        if config[key] == defaults[key]:
            loading.override(config, key, before.config[key])


def open_data(config: ConfigDict, workdir: epath.Path, before: Manifest | None) -> TrainingData:
    """The task's data. For a stored run, it keeps that run's vocabulary and class names."""
    task = TASKS[config.task]
    if not before or before.imported or before.config.task != config.task:
        return task.open_data(config)
    if before.facts.get(OTHER_READING) and (names := before.facts.get("class_names")):
        try:
            if (data := task.reopen_data(config, before.facts)).facts["class_names"] == names:
                return data
        except UserError as error:
            _log.debug("Without the stored classes: %s", error)
        config.data.class_names_file = str(workdir / manifest.FILE_NAME)
    return task.reopen_data(config, before.facts)


def check_changes(
    workdir: epath.Path, before: Manifest, task: Task, allowed: bool, trains: bool = True
) -> list[str]:
    """Shows and returns a line for each change. Raises unless all of them can take effect."""
    if before.imported and (recipe := before.task(task.devices).fine_tuning_recipe):
        raise UserError(
            f"{workdir} is an imported snapshot, which has no run to resume. To train on from it, "
            f"choose a new --workdir, with --config={recipe} "
            f"--config.warm_start={shlex.quote(str(workdir))}"
        )
    free, bound, too_late = _changes(before, task, trains)
    changes = too_late + bound + free
    opening = f"The run in {workdir} was started with other settings:\n{_listed(changes)}\n"
    as_it_was = f"`jaxgan train --workdir={shlex.quote(str(workdir))}` goes on as the run was."
    if bound and _shapes_differ(before, task):
        raise UserError(
            f"{opening}Its checkpoints do not fit the new ones. Undo that, or choose another "
            f"--workdir. {as_it_was}"
        )
    if too_late and not before.imported:
        raise UserError(
            f"These settings only choose a run's first weights, so they can no longer take effect "
            f"in {workdir}:\n{_listed(too_late)}\nUndo that, or choose another --workdir. "
            + as_it_was
        )
    if bound and not (allowed or before.imported):
        raise UserError(
            f"{opening}Undo that, choose another --workdir, or add --allow_changes to go on with "
            f"the new ones. {as_it_was}"
        )
    if changes and not before.imported:
        level = logging.WARNING if bound else logging.INFO
        _log.log(level, "These change from the stored run:\n%s", "\n".join(changes))
    if trains and task.schedule_depends_on_steps and before.config.steps != task.config.steps:
        _log.warning(
            "config.steps has changed from %d to %d, which moves the learning rate's schedule. "
            "The run will differ from one that began with %d.",
            *(before.config.steps, task.config.steps, task.config.steps),
        )
    return changes


def _listed(lines: list[str]) -> str:
    return "\n".join(lines[:_MOST_LINES] + ["  ..."] * (len(lines) > _MOST_LINES))


def _shapes_differ(before: Manifest, task: Task) -> bool:
    if before.config.task != task.config.task:
        return True
    old, new = (arrays.flatten(each.state_shapes) for each in (before.task(task.devices), task))
    return bool(arrays.shape_mismatch(old, new) or arrays.shape_mismatch(new, old))


def _changes(before: Manifest, task: Task, trains: bool) -> tuple[list[str], list[str], list[str]]:
    """The changes that are free, that need --allow_changes, and that cannot take effect."""
    if before.config.task != task.config.task:
        return [], [f"  config.task: {before.config.task!r} -> {task.config.task!r}"], []
    old, new = differences.settings(before.config), differences.settings(task.config)
    for key in paths.WEIGHTS:  # The run needs these no more, so they may be gone.
        if new.get(key) and str(old.get(key)).endswith(f"/{os.path.normpath(new[key])}"):
            new[key] = old[key]
    of_data = _of_data(before, task, old.get("data.source") == new.get("data.source"))
    free = [*_FREE, *task.free_keys] + ([] if of_data or not before.facts else _FINDING_DATA)
    if not trains or new["keep_checkpoints"] > old["keep_checkpoints"]:
        free.append("keep_checkpoints")

    def lines(keys: Iterable[str]) -> list[str]:
        return differences.lines(old, new, keys, "config.")

    keys = [key for key in old | new if key not in task.first_weights_keys]
    bound = [key for key in keys if not any(fnmatch.fnmatch(key, each) for each in free)]
    was = own_code.digests(before.config, before.code)
    now = own_code.digests(task.config, own_code.describe(task.config))
    of_code = differences.lines(was, now, [name for name in was if name in now])
    return (
        lines(key for key in keys if key not in bound),
        lines(bound) + of_data + of_code,
        lines(task.first_weights_keys),
    )


def _of_data(before: Manifest, task: Task, same_source: bool) -> list[str]:
    # A fact that the stored run lacks is newer than the run, and says nothing of its data.
    keys = [
        key for key in before.facts if key not in (OTHER_READING, EARLIER_FINGERPRINT, OWN_DATA)
    ]
    is_recognised = EARLIER_FINGERPRINT in task.facts
    if is_recognised:
        keys = [key for key in keys if key not in ("fingerprint", "contents")]
    if before.facts.get(OTHER_READING) and same_source:
        keys = [key for key in keys if key not in _SAME_FILES_MAY_CHANGE]
        if before.facts.get("fingerprint") != task.facts.get("fingerprint") and not is_recognised:
            _log.warning(
                "This release reads the run's data otherwise than the one that began it. The run "
                "goes on with the new reading, so what is held out may have been trained on."
            )
    return differences.lines(before.facts, task.facts, keys, "the data's ")

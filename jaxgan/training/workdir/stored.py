"""Reading a trained model's variables from a workdir or an export."""

import copy
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import safetensors.numpy
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.settings import limits, loading
from jaxgan.tasks.base import Task, Weights
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import arrays, differences
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest, read_model_manifest

WEIGHTS_FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class StoredModel:
    task: Task
    step: int
    players: dict[str, Weights]  # NumPy arrays.

    @property
    def weights(self) -> Weights:
        return self.players[self.task.inference_player]


def read_stored(
    path: epath.PathLike,
    devices: Devices,
    step: int | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    all_players: bool = False,
) -> StoredModel:
    """Reads the newest step by default. An export has only the inference player."""
    folder, manifest = files.absolute(path), read_model_manifest(path)
    task = _customised(manifest, overrides or {}, devices)
    if manifest.kind != "workdir":
        return _read_export(folder, manifest, task, step)
    names = list(task.state_shapes) if all_players else [task.inference_player]
    shapes = {name: task.state_shapes[name].replace(optimizer_state=()) for name in names}
    step = _choose_step(folder, step)
    with Checkpoints(folder) as checkpoints:
        players = arrays.unflatten(shapes, checkpoints.restore(step, arrays.flatten(shapes)))
    return StoredModel(task, step, {name: player.variables for name, player in players.items()})


def _customised(manifest: Manifest, overrides: Mapping[str, Any], devices: Devices) -> Task:
    config = copy.deepcopy(manifest.config)
    limits.clamp(config)
    loading.customise(config, overrides)
    task = Manifest(config, manifest.facts).task(devices)
    if overrides:
        stored = manifest.task(devices)
        changes = _shaping_changes(differences.shaping(stored), task)
        shapes = (each.state_shapes[each.inference_player].variables for each in (task, stored))
        if changes and arrays.shape_mismatch(*map(arrays.flatten, shapes)):
            raise UserError(
                f"The model's weights do not fit these settings:\n{changes}\nDrop them."
            )
    return task


def _shaping_changes(old: Mapping[str, Any], task: Task) -> str:
    new = differences.shaping(task)
    return "\n".join(differences.lines(old, new, {**old, **new}))


def encode_weights(task: Task, weights: Weights) -> bytes:
    """The content of an export's WEIGHTS_FILE. Its header says what settings the weights fit."""
    header = {"settings": json.dumps(differences.shaping(task))}
    return safetensors.numpy.save(arrays.flatten(weights), header)


def saved_steps(workdir: epath.Path) -> list[int]:
    """The saved steps as the first host lists them, since a trainer may add one at any time."""
    if not hosts.run_on_first((workdir / "checkpoints").exists):
        return []
    with Checkpoints(workdir) as checkpoints:
        return hosts.run_on_first(checkpoints.steps)


def _choose_step(workdir: epath.Path, step: int | None) -> int:
    steps = saved_steps(workdir)
    if not steps:
        raise UserError(f"{workdir} has no checkpoint yet. Let the run go on until it saves one.")
    if step is not None and step not in steps:
        raise UserError(f"{workdir} has no step {step}. It has {', '.join(map(str, steps))}.")
    return steps[-1] if step is None else step


def _read_export(
    folder: epath.Path, manifest: Manifest, task: Task, step: int | None
) -> StoredModel:
    path = folder / WEIGHTS_FILE
    if step not in (None, manifest.step):
        raise UserError(f"{folder} is an export, which holds only step {manifest.step}.")
    shapes = task.state_shapes[task.inference_player].variables
    content = storage.read(str(path)) if path.exists() else b""
    try:
        found = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is missing or damaged. Copy or export it again.") from error
    if problem := arrays.shape_mismatch(arrays.flatten(shapes), found):
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        if made_with := header.get("__metadata__", {}).get("settings"):
            changes = _shaping_changes(json.loads(made_with), task)
            problem = f"these settings differ from the weights'.\n{changes}" if changes else problem
        raise UserError(f"{path} does not fit its config.json: {problem}\nExport it again.")
    players = {task.inference_player: arrays.unflatten(shapes, found)}
    return StoredModel(task, manifest.step or 0, players)


def starting_weights(task: Task) -> arrays.Table:
    """The arrays, by name in the state, that replace their initial values in a new run."""
    changes = ""
    if source := task.config.warm_start:
        earlier = read_stored(source, task.devices, all_players=True)
        if type(earlier.task) is not type(task):
            raise UserError(
                f"config.warm_start is a {earlier.task.config.task} run, but this is a "
                f"{task.config.task} run."
            )
        changes = _shaping_changes(differences.shaping(earlier.task), task)
        players = task.grow(task.warm_start(earlier.players, earlier.task.facts), earlier.task)
    else:
        players = task.pretrained()
    given = arrays.flatten(
        {
            name: {"params": weights.get("params"), "stats": {**weights, "params": None}}
            for name, weights in players.items()
        }
    )
    if problem := arrays.shape_mismatch(given, arrays.flatten(task.state_shapes)):
        if changes:
            raise UserError(
                f"The weights to start from ({source}) do not fit this model. These differ, from "
                f"that run to this one:\n{changes}\nGive them the values that they had there."
            )
        raise UserError(
            f"The weights to start from ({source or 'pretrained'}) do not fit this model, in which "
            f"{problem}."
        )
    return given

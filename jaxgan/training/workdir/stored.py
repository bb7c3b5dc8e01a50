"""Reading a trained model's variables from a workdir or an export."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.settings import loading
from jaxgan.tasks.base import Model, Task, Weights
from jaxgan.training.workdir import arrays, best, choosing, differences, own_code, weights_file
from jaxgan.training.workdir.checkpoints import Checkpoints, Damaged
from jaxgan.training.workdir.choosing import Step
from jaxgan.training.workdir.manifest import Manifest, read_model_manifest


@dataclasses.dataclass(frozen=True)
class StoredModel:
    task: Task
    step: int
    players: dict[str, Weights]  # NumPy arrays.

    @property
    def weights(self) -> Weights:
        return self.players[self.task.inference_player]

    def model(self) -> Model:
        model = self.task.model(self.task.devices.replicate(self.weights))
        model.step = self.step
        return model


def run_of(path: epath.PathLike) -> epath.Path:
    """The workdir of which `path` is a best folder; otherwise `path` itself."""
    folder = files.absolute(path)
    is_part = best.FOLDERS.fullmatch(folder.name) and Manifest.read(folder.parent)
    return folder.parent if is_part else folder


def read_stored(
    path: epath.PathLike,
    devices: Devices,
    step: Step = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    all_players: bool = False,
) -> StoredModel:
    """Reads the best sound step by default. An export has only the inference player."""
    choosing.check_step(step)
    folder, run, manifest = files.absolute(path), run_of(path), read_model_manifest(path)
    if run != folder:  # The run knows where its data is now.
        manifest = read_model_manifest(run)
    own_code.require_registered(manifest.config, manifest.code)
    task = _customised(manifest, overrides or {}, devices)
    if manifest.kind != "workdir":
        _require_only_step(path, manifest.step or 0, step)
        players = {task.inference_player: weights_file.read(folder, task)}
        return StoredModel(task, manifest.step or 0, players)

    def choose() -> choosing.Choice:
        if run == folder:
            return choosing.choose(run, step, task.scores_held_out)
        if not (own := [each for each in best.read_records(run) if each.folder == folder.name]):
            raise UserError(f"{path} has no checkpoint yet. Let the run go on until it scores one.")
        _require_only_step(path, own[0].step, step)
        return choosing.of_record(run, own[0])

    choice = choose()
    try:
        players = _read_players(choice, task, all_players)
    except Damaged:  # A trainer may just have replaced it.
        if jax.process_count() > 1 or choice == (choice := choose()):
            raise
        players = _read_players(choice, task, all_players)
    choice.announce(path)
    return StoredModel(task, choice.step, players)


def _require_only_step(path: epath.PathLike, held: int, wanted: Step) -> None:
    if wanted not in (None, "last", "best", held):
        raise UserError(f"{path} holds only step {held}.")


def _read_players(choice: choosing.Choice, task: Task, all_players: bool) -> dict[str, Weights]:
    if choice.weights_only:
        return {task.inference_player: weights_file.read(choice.folder, task)}
    names = list(task.state_shapes) if all_players else [task.inference_player]
    shapes = {name: task.state_shapes[name].replace(optimizer_state=()) for name in names}
    with Checkpoints(choice.folder) as checkpoints:
        players = arrays.unflatten(shapes, checkpoints.restore(choice.step, arrays.flatten(shapes)))
    return {name: player.variables for name, player in players.items()}


def _customised(manifest: Manifest, overrides: Mapping[str, Any], devices: Devices) -> Task:
    task = Manifest(loading.customised(manifest.config, overrides), manifest.facts).task(devices)
    if overrides:
        stored = manifest.task(devices)
        changes = differences.of_shaping(differences.shaping(stored.config, stored.facts), task)
        shapes = (each.state_shapes[each.inference_player].variables for each in (task, stored))
        if changes and arrays.shape_mismatch(*map(arrays.flatten, shapes)):
            raise UserError(
                f"The model's weights do not fit these settings:\n{changes}\nDrop them."
            )
    return task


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
        sizes = differences.shaping(earlier.task.config, earlier.task.facts)
        changes = differences.of_shaping(sizes, task)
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

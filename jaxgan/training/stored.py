"""Reading a trained model's variables from a workdir or an export."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import safetensors.numpy
from etils import epath

from jaxgan import files
from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.settings import loading
from jaxgan.tasks.base import Task, Weights
from jaxgan.training import arrays, hosts
from jaxgan.training.checkpoints import Checkpoints
from jaxgan.training.manifest import Manifest

WEIGHTS_FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Stored:
    task: Task
    step: int
    players: dict[str, Weights]  # NumPy arrays.

    @property
    def served(self) -> Weights:
        return self.players[self.task.served]


def read_stored(
    path: epath.PathLike,
    devices: Devices,
    step: int | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    all_players: bool = False,
) -> Stored:
    """By default the newest step, and only the served player, which is all that an export has."""
    folder = files.absolute(path)
    manifest = Manifest.read(folder) if folder.is_dir() else None
    if not manifest:
        raise UserError(
            f"{path} is not a jaxgan workdir or export: "
            + ("it has no config.json." if folder.is_dir() else "there is no such folder.")
        )
    loading.customise(manifest.config, overrides or {})
    task = manifest.task(devices)
    if manifest.kind != "workdir":
        return _read_export(folder, manifest, task, step)
    names = list(task.state_shapes) if all_players else [task.served]
    shapes = {name: task.state_shapes[name].replace(optimizer_state=()) for name in names}
    step = _choose_step(folder, step)
    with Checkpoints(folder) as checkpoints:
        players = arrays.fill(shapes, checkpoints.restore(step, arrays.by_name(shapes)))
    return Stored(task, step, {name: player.variables for name, player in players.items()})


def saved_steps(workdir: epath.Path) -> list[int]:
    """As the first host sees them: a running trainer may add one while the hosts look."""
    if not hosts.decide((workdir / "checkpoints").exists):
        return []
    with Checkpoints(workdir) as checkpoints:
        return hosts.decide(checkpoints.steps)


def _choose_step(workdir: epath.Path, step: int | None) -> int:
    steps = saved_steps(workdir)
    if not steps:
        raise UserError(f"{workdir} has no checkpoint yet. Let the run go on until it saves one.")
    if step is not None and step not in steps:
        raise UserError(f"{workdir} has no step {step}. It has {', '.join(map(str, steps))}.")
    return steps[-1] if step is None else step


def _read_export(folder: epath.Path, manifest: Manifest, task: Task, step: int | None) -> Stored:
    path = folder / WEIGHTS_FILE
    if step not in (None, manifest.step):
        raise UserError(f"{folder} is an export, which holds only step {manifest.step}.")
    shapes = task.state_shapes[task.served].variables
    try:
        found = safetensors.numpy.load(files.read_if_present(path) or b"")
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is missing or damaged. Copy or export it again.") from error
    if problem := arrays.misfit(arrays.by_name(shapes), found):
        raise UserError(f"{path} does not fit its config.json: {problem}.")
    return Stored(task, manifest.step or 0, {task.served: arrays.fill(shapes, found)})


def starting_weights(task: Task) -> arrays.Table:
    """The arrays, by name in the state, that replace their initial values in a new run."""
    if source := task.config.warm_start:
        earlier = read_stored(source, task.devices, all_players=True)
        if type(earlier.task) is not type(task):
            raise UserError(
                f"config.warm_start is a {earlier.task.config.task} run, but this is a "
                f"{task.config.task} run."
            )
        players = task.inherit(earlier.players, earlier.task.facts)
    else:
        players = task.pretrained()
    given = arrays.by_name(
        {
            name: {"params": weights.get("params"), "stats": {**weights, "params": None}}
            for name, weights in players.items()
        }
    )
    if problem := arrays.misfit(given, arrays.by_name(task.state_shapes)):
        raise UserError(
            f"The weights to start from ({source or 'pretrained'}) do not fit this model, in which "
            f"{problem}. Give config.model and the data's sizes the values that they had there."
        )
    return given

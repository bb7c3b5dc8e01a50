"""model.safetensors: the variables of an export, or of a best step that keeps no more."""

import json

import safetensors.numpy
from etils import epath
from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.tasks.base import Facts, Task, Weights
from jaxgan.training.workdir import arrays, differences

NAME = "model.safetensors"


def write(folder: epath.Path, config: ConfigDict, facts: Facts, weights: Weights) -> None:
    """The file's header says what settings the weights fit."""
    header = {"settings": json.dumps(differences.shaping(config, facts))}
    files.write_bytes(folder / NAME, safetensors.numpy.save(arrays.flatten(weights), header))


def read(folder: epath.Path, task: Task) -> Weights:
    path = folder / NAME
    shapes = task.state_shapes[task.inference_player].variables
    content = storage.read(str(path)) if path.exists() else b""
    try:
        found = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is missing or damaged. Copy or export it again.") from error
    if problem := arrays.shape_mismatch(arrays.flatten(shapes), found):
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        if made_with := header.get("__metadata__", {}).get("settings"):
            changes = differences.of_shaping(json.loads(made_with), task)
            problem = f"these settings differ from the weights'.\n{changes}" if changes else problem
        raise UserError(f"{path} does not fit its config.json: {problem}\nExport it again.")
    return arrays.unflatten(shapes, found)

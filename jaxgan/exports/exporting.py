"""Exports: weights and config, with a standalone program beside them if asked."""

import jax
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.exports import programs
from jaxgan.exports.web import page
from jaxgan.io import files, outputs
from jaxgan.tasks.base import Model, Weights
from jaxgan.tasks.gan.model import GanModel
from jaxgan.training.workdir.manifest import Manifest
from jaxgan.training.workdir.stored import WEIGHTS_FILE, encode_weights, read_stored

_PROGRAM_WRITERS = {
    "stablehlo": programs.write_stablehlo,
    "saved_model": programs.write_saved_model,
    "litert": programs.write_litert,
}
_FILES = r"config\.json|index\.html|model\.\w+|(saved_model|fingerprint)\.c?pb.*|variables/.*"


def export(
    model: epath.PathLike, out: epath.PathLike, kind: str = "safetensors", step: int | None = None
) -> int:
    """Returns the step exported. `jaxgan.load` opens an export of any kind."""
    folder = files.absolute(out)
    outputs.check_folder(out, _FILES)
    if kind == "saved_model" and set("[\\") & set(str(folder)):
        raise UserError(
            f"TensorFlow cannot load a SavedModel from {folder}, since it reads a bracket or a "
            "backslash as part of a pattern. Choose another --out."
        )
    stored = read_stored(model, Devices.of(jax.local_devices()[:1]), step)
    manifest = Manifest(stored.task.config, stored.task.facts, kind, stored.step)
    if kind not in ("safetensors", *_PROGRAM_WRITERS):
        raise UserError(
            f"The format is {kind!r}, but must be safetensors, stablehlo, saved_model or litert."
        )
    with outputs.filling(out, _FILES):
        if kind in _PROGRAM_WRITERS:
            portable = _portable(manifest, stored.weights)
            _PROGRAM_WRITERS[kind](folder, portable.signature(), stored.weights)
            if kind == "litert" and isinstance(portable, GanModel):
                files.write_bytes(folder / "index.html", page.render(portable, _run_name(model)))
        files.write_bytes(folder / WEIGHTS_FILE, encode_weights(stored.task, stored.weights))
        manifest.write(folder)  # Last, so that an export cut short never looks whole.
    return stored.step


def _portable(manifest: Manifest, weights: Weights) -> Model:
    """The model in float32 and with plain convolutions, which suit any device."""
    plain = {"precision": "float32", "folding": "literal"}
    config = manifest.config.copy_and_resolve_references()
    config.update({key: value for key, value in plain.items() if key in config})
    task = Manifest(config, manifest.facts).task(Devices.of(jax.local_devices()[:1]))
    return task.model(weights)


def _run_name(model: epath.PathLike) -> str:
    path = files.absolute(model)
    return (path.parent if path.name == "best" else path).name

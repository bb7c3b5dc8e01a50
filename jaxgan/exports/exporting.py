"""Exports: weights, config and a model card, with a standalone program beside them if asked."""

import dataclasses

import jax
import safetensors.numpy
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.exports import card, programs
from jaxgan.exports.web import page
from jaxgan.io import files, inputs, outputs
from jaxgan.pretrained import translator_weights
from jaxgan.tasks.base import Model, Task, Weights
from jaxgan.tasks.gan.model import GanModel
from jaxgan.tasks.translation.fakes import FORWARD
from jaxgan.tasks.translation.task import TranslationTask
from jaxgan.training.workdir import origins, weights_file
from jaxgan.training.workdir.choosing import Step
from jaxgan.training.workdir.jsonl import JsonlWriter
from jaxgan.training.workdir.manifest import Manifest, read_model_manifest
from jaxgan.training.workdir.stored import read_stored, run_of

_PROGRAM_WRITERS = {
    "stablehlo": programs.write_stablehlo,
    "saved_model": programs.write_saved_model,
    "litert": programs.write_litert,
}
_FILES = (
    r"config\.json|index\.html|(model|backward)\.\w+|(saved_model|fingerprint)\.c?pb.*|variables/.*"
    rf"|{card.FILES}"
)


def export(
    model: epath.PathLike, out: epath.PathLike, kind: str = "safetensors", step: Step = None
) -> int:
    """Returns the step exported. `jaxgan.load` opens an export of any kind but torch."""
    folder = files.absolute(out)
    if kind not in ("safetensors", "torch", *_PROGRAM_WRITERS):
        raise UserError(
            f"The format is {kind!r}, but must be safetensors, stablehlo, saved_model, litert "
            "or torch."
        )
    if kind == "saved_model" and set("[\\") & set(str(folder)):
        raise UserError(
            f"TensorFlow cannot load a SavedModel from {folder}, since it reads a bracket or a "
            "backslash as part of a pattern. Choose another --out."
        )
    outputs.check_folder(out, _FILES, inputs.of_config(read_model_manifest(model).config))
    stored, run = read_stored(model, Devices.of(jax.local_devices()[:1]), step), run_of(model)
    manifest = dataclasses.replace(
        Manifest.of_export(stored.task, kind, stored.step),
        origins=origins.of(read_model_manifest(run)),
    )
    contents = _for_torch(stored.task, stored.weights) if kind == "torch" else {}
    contents |= card.render(manifest, stored.model(), JsonlWriter(run).at(stored.step))
    with outputs.filling(out, _FILES):
        for name, content in contents.items():
            files.write_bytes(folder / name, content)
        if kind in _PROGRAM_WRITERS:
            portable = _portable(stored.task, stored.weights)
            with programs.without_source_locations():
                _PROGRAM_WRITERS[kind](folder, portable.signature(), stored.weights)
            if kind == "litert" and isinstance(portable, GanModel):
                files.write_bytes(folder / "index.html", page.render(portable, run.name))
        if kind != "torch":
            weights_file.write(folder, manifest.config, manifest.facts, stored.weights)
            manifest.write(folder)  # Last, so that an export cut short never looks whole.
    return stored.step


def _for_torch(task: Task, weights: Weights) -> dict[str, bytes]:
    networks = task.builder.generators if isinstance(task, TranslationTask) else {}
    if not isinstance(networks.get(FORWARD), translator_weights.NETWORKS):
        raise UserError(
            "The format torch is for the networks that PyTorch's tools know: a translator's unet, "
            "resnet, rrdb or compact. For this model, use stablehlo, saved_model or litert."
        )
    return {
        f"{'model' if way == FORWARD else way}.safetensors": safetensors.numpy.save(
            translator_weights.to_tensors(network, weights["params"][way]), {"format": "pt"}
        )
        for way, network in networks.items()
    }


def _portable(task: Task, weights: Weights) -> Model:
    """The model in float32 and with plain convolutions, which suit any device."""
    plain = {"precision": "float32", "folding": "literal"}
    config = task.config.copy_and_resolve_references()
    config.update({key: value for key, value in plain.items() if key in config})
    return Manifest(config, task.facts).task(task.devices).model(weights)

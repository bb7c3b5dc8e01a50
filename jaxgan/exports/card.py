"""An export's model card: what it is, what it learnt from, how it scores, and how to run it."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxgan.display import pictures, printable
from jaxgan.settings import images, paths
from jaxgan.tasks.base import Model
from jaxgan.tasks.gan.model import GanModel
from jaxgan.tasks.language.model import LanguageModel
from jaxgan.training.workdir import origins
from jaxgan.training.workdir.manifest import Manifest
from jaxgan.version import __version__

FILES = r"README\.md|samples\.png"

_KINDS = {
    "gan": ("A GAN's generator", "sample . --out ../samples.png"),
    "language": ("A character LSTM", "sample . --length 500"),
    "classifier": ("An image classifier", "predict . YOUR_IMAGES --out ../predictions.csv"),
    "translation": ("A translator of pictures", "translate . YOUR_IMAGES --out ../translated"),
    "upscaling": ("An upscaler", "translate . YOUR_IMAGES --out ../larger"),
}
_APACHE = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small")
_ORIGINS = {
    origins.SNAPSHOT: "a StyleGAN2 snapshot. Its licence may cover this model too, and many "
    "snapshots, NVIDIA's among them, are for non-commercial use only",
    origins.TFGAN: "a checkpoint of TF-GAN, whose licence may cover this model too",
    origins.TORCH: "a file of PyTorch weights, whose licence may cover this model too",
    origins.UNKNOWN: "weights that this export does not name. Ask its author for their licence",
    **{name: f"`{name}`, which is under the Apache License 2.0" for name in _APACHE},
}
_OPENING = {
    "stablehlo": [
        "import jax",
        'run = jax.export.deserialize(bytearray(open("model.stablehlo", "rb").read())).call',
    ],
    "saved_model": ["import tensorflow as tf", 'run = tf.saved_model.load(".")'],
    "litert": [
        "from ai_edge_litert.interpreter import Interpreter",
        'run = Interpreter("model.tflite").get_signature_runner()',
    ],
}
_MOST_CLASSES = 30
_SAMPLE_SIDES = 64, 192


def render(manifest: Manifest, model: Model, scores: Mapping[str, Any]) -> dict[str, bytes]:
    """The card's files. `manifest` is the export's, which holds nothing private."""
    task = manifest.config.task
    title, command = _KINDS.get(task, ("A model of a task of its author's", ""))
    made = f"This is step {manifest.step:,} of a run, exported by jaxgan {__version__}."
    parts = [f"# {title}", made, "## Training data", *_data(manifest), "## Scores"]
    parts.append(_scores(scores))
    written = {}
    if isinstance(model, GanModel):
        side = sorted([*_SAMPLE_SIDES, max(model.task.image_shape[:2])])[1]
        sheet = pictures.Layout(side).sheet(model.sample(16).images, 8)
        written["samples.png"] = pictures.encode_png(sheet)
        parts += ["## Samples", "![The first sixteen samples](samples.png)"]
    elif isinstance(model, LanguageModel):
        parts += ["## Samples", _block(model.sample(length=300, temperature=0.8).split("\n"))]
    parts += ["## Licence", _licence(manifest.origins or ())]
    parts += ["## Running it", *_running(manifest.kind, model, command)]
    return written | {"README.md": ("\n\n".join(parts) + "\n").encode()}


def _data(manifest: Manifest) -> list[str]:
    facts, data = manifest.facts, manifest.config.get("data", {})
    counts = {"examples": "examples", "training_characters": "characters"}
    amount = [f"{facts[key]:,} {unit}" for key, unit in counts.items() if facts.get(key)]
    size = f" at {images.size_in_words(images.size(data))}" if "image_height" in data else ""
    source = data.get("source", "")
    named = f", from `{source}`" if source not in ("", paths.WITHHELD) else ""
    parts = [f"It was trained on {amount[0]}{size}{named}." if amount else "The data is unknown."]
    if names := facts.get("class_names"):
        shown = [f"{number} {name}" for number, name in enumerate(names[:_MOST_CLASSES])]
        more = ["and so on, as in config.json"] * (len(names) > _MOST_CLASSES)
        parts += [f"It has {len(names):,} classes:", _block(shown + more)]
    return parts


def _scores(scores: Mapping[str, Any]) -> str:
    rows = [
        f"{key} {value:.4g}"
        for key, value in scores.items()
        if key.startswith("eval/") and isinstance(value, float)
    ]
    alarm = [scores["eval/alarm"]] if scores.get("eval/alarm") else []
    return _block(rows + alarm) if rows else "No score of this step is on record."


def _licence(began_from: Sequence[str]) -> str:
    named = [
        _ORIGINS.get(each, f"`{each}`, whose page on Hugging Face gives its licence")
        for each in began_from
    ]
    start = f"It began from {' and '.join(named) or 'random weights'}."
    return textwrap.fill(f"{start} The terms of its training data may apply too.", 100)


def _running(kind: str, model: Model, command: str) -> list[str]:
    if kind == "torch":
        return [
            "The weights have their authors' keys for PyTorch. To use them in jaxgan again:",
            _block(["jaxgan import-torch model.safetensors --out ../imported"]),
        ]
    loading = "python -c \"import jaxgan; jaxgan.import_code('TASK.py'); print(jaxgan.load('.'))\""
    parts = ["In this folder, with jaxgan:", _block([f"jaxgan {command}" if command else loading])]
    if kind in _OPENING:
        inputs = [
            f'{name}=np.zeros([{_at_one(shape)}], "{np.dtype(dtype)}")'
            for name, (shape, dtype) in model.signature().inputs.items()
        ]
        call = 'run(**inputs)["output"]' if kind == "litert" else "run(*inputs.values())"
        lines = ["import numpy as np", *_OPENING[kind], f"inputs = dict({', '.join(inputs)})"]
        parts += ["In Python without jaxgan, with your inputs in place of the zeros:"]
        parts += [_block([*lines, f"output = {call}"])]
    return parts


def _at_one(shape: str) -> str:
    """Each dimension that may have any size gets the size 1."""
    return ", ".join(each if each.isdecimal() else "1" for each in map(str.strip, shape.split(",")))


def _block(lines: Iterable[str]) -> str:
    """Indented, so that no name or sample is read as Markdown or HTML."""
    return "\n".join(f"    {printable.text(line)}" for each in lines for line in each.split("\n"))

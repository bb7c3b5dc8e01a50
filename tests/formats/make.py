"""Writes a tiny workdir and export of each task: `python -m tests.formats.make`.

Run it once for each new format version. An archive that has been released is never made again.
"""

import contextlib
import json
import os
import pathlib
import shutil
import tarfile
import tempfile

import jax
import numpy as np
import safetensors.numpy

import jaxgan
from jaxgan.exports.exporting import export
from jaxgan.training.workdir.manifest import FORMAT_VERSION
from tests import runs
from tests.pretrained.timm_files import timm_tensors
from tests.tasks.translation.samples import TINY

FOLDER = pathlib.Path(__file__).parent
STEPS = 2


def outputs(model):
    """What a model makes of fixed inputs."""
    rng, signature = np.random.default_rng(0), model.signature()
    inputs = {
        "z": rng.standard_normal((2, 8), np.float32),
        "labels": np.int32([0, 9]),
        "ids": np.int32([[0, 1, 2, 3]]),
        "images": rng.integers(0, 256, (2, 32, 32, 1), np.uint8),
    }
    return jax.jit(signature.apply)(model.weights, *map(inputs.get, signature.inputs))


def gan():
    return runs.tiny_gan({"steps": STEPS})


def _staged(name, options):
    settings = {"steps": STEPS, "batch_size": 8, "model.width": 1, "model.z_dim": 8}
    settings |= {"data.source": "builtin:fashion_mnist", "data.image_size": 8, "folding": "literal"}
    return jaxgan.load_config(
        name, settings | {"model.options": options, "augment.kinds": "colour"}
    )


def stylegan2():
    return _staged("stylegan2.py", {"w_dim": 8, "critic_mapping_layers": 1})


def r3gan():
    return _staged("r3gan.py", {"blocks": 1, "group_width": 8})


def language():
    return runs.tiny_lstm(runs.write_text(pathlib.Path("text.txt")), {"steps": STEPS})


def write_resnet():
    # Repeating values let a whole ResNet compress to little.
    tensors = {k: np.resize(v.ravel()[:61], v.shape) for k, v in timm_tensors("resnet18").items()}
    safetensors.numpy.save_file(tensors, "weights.safetensors")


def heads():
    write_resnet()
    settings = {"data.source": "builtin:fashion_mnist", "data.image_size": 16, "steps": STEPS}
    settings |= {"model.width": 2, "model.z_dim": 8, "heads.width": 4, "heads.maps": 1}
    settings |= {"model.blocks": "skip"}
    return jaxgan.load_config(
        "few_images.py:64", settings | {"heads.weights": "weights.safetensors"}
    )


def modulated():
    settings = {"data.source": "builtin:fashion_mnist", "data.image_size": 8, "steps": STEPS}
    settings |= {"model.width": 2, "model.z_dim": 8}
    settings |= {"heads.backbone": "", "reconstruction.features": 0.0, "reconstruction.pixels": 0.0}
    return jaxgan.load_config("few_images.py:64", settings)


def classifier():
    write_resnet()
    settings = {"model.weights": "weights.safetensors", "model.freeze": "backbone"}
    settings |= {"steps": STEPS, "batch_size": 8, "data.image_size": 32}
    return jaxgan.load_config("classifier.py:quick", settings)


def upscaling():
    settings = {"data.source": "builtin:fashion_mnist", "data.image_size": 16, "steps": STEPS}
    settings |= {"model.width": 2, "model.options": {"blocks": 2, "growth": 1, "critic": "light"}}
    settings |= {"pretrain.steps": 0, "perceptual.weight": 0.0, "degradation.kind": "bicubic"}
    return jaxgan.load_config("upscale.py", settings | {"batch_size": 8, "folding": "literal"})


def translation():
    settings = TINY | {
        "data.image_size": 32,
        "augment.jitter": 0,
        "augment.crop": 8,
        "cycle.pool": 2,
    }
    settings |= {"data.source": "builtin:fashion_mnist", "data.target": "builtin:fashion_mnist"}
    return jaxgan.load_config("cyclegan.py", settings | {"steps": STEPS, "batch_size": 8})


def pix2pix():
    settings = TINY | {"data.image_size": 32, "augment.jitter": 0, "model.networks": "unet"}
    settings |= {"model.width": 1, "model.options": {"levels": 5}}
    settings |= {"data.source": "builtin:fashion_mnist", "data.target": "builtin:fashion_mnist"}
    return jaxgan.load_config("pix2pix.py", settings | {"steps": STEPS, "batch_size": 8})


def pack(archive):
    """The current folder, less all that names the machine or its user."""

    def without_owner(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    shutil.rmtree("workdir/previews", ignore_errors=True)
    for pattern in ("workdir/events.*", "workdir/.*", "weights.*"):
        for path in pathlib.Path().glob(pattern):
            path.unlink()
    for start in pathlib.Path().glob("workdir/starts/*"):
        start.write_text(json.dumps(json.loads(start.read_text()) | {"command": "make.py"}))
    manifest = pathlib.Path("workdir/config.json")
    manifest.write_text(manifest.read_text().replace(os.getcwd(), "/project"))
    for marker in pathlib.Path().rglob("commit_success.txt"):
        marker.write_text("")
    with tarfile.open(archive, "w:xz") as file:
        file.add(".", filter=without_owner)


def main():
    for task in (
        gan,
        heads,
        modulated,
        stylegan2,
        r3gan,
        language,
        classifier,
        translation,
        pix2pix,
        upscaling,
    ):
        archive = FOLDER / f"{task.__name__}-{FORMAT_VERSION}.tar.xz"
        if archive.exists():
            continue
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            jaxgan.train(task(), "workdir", "train", devices=runs.first_devices(1))
            export("workdir", "export")
            np.save("outputs.npy", outputs(jaxgan.load("workdir")))
            pack(archive)


if __name__ == "__main__":
    main()

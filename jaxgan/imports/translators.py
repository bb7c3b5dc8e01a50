"""Turning a generator of pix2pix, CycleGAN or an ESRGAN, as PyTorch saved it, into an export.

The files hold no settings, so all of them are told from the keys and the shapes.
"""

import re
from typing import Any

import jax
import numpy as np
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import files, outputs
from jaxgan.pretrained import safetensors_file, torch_file, torch_weights
from jaxgan.pretrained.translator_weights import Tensors, to_variables, unknown
from jaxgan.settings import loading, translation, upscaling
from jaxgan.tasks.translation.fakes import BACKWARD, FORWARD, by_direction, of_direction
from jaxgan.tasks.translation.task import TranslationTask
from jaxgan.training.workdir import weights_file
from jaxgan.training.workdir.manifest import Manifest

Found = tuple[dict[str, Any], int, int]  # Settings, and the channels of inputs and of results.

_FILES = r"config\.json|model\.safetensors"
# From the two layouts of ESRGAN's own files to BasicSR's.
_RENAMED = {
    r"(?:RRDB_trunk|model\.1\.sub)\.(\d+)\.RDB(\d)\.(conv\d)(?:\.0)?": r"body.\1.rdb\2.\3",
    r"model\.0": "conv_first",
    r"trunk_conv|model\.1\.sub\.\d+": "conv_body",
    r"upconv1|model\.3": "conv_up1",
    r"upconv2|model\.6": "conv_up2",
    r"HRconv|model\.8": "conv_hr",
    r"model\.10": "conv_last",
}


def import_generator(path: str, out: epath.PathLike, backward: str = "") -> Manifest:
    """`backward` is the file of a CycleGAN's other direction."""
    outputs.check_folder(out, _FILES, [path, *filter(None, [backward])])
    paths = {FORWARD: path} | ({BACKWARD: backward} if backward else {})
    tensors = {way: _read(each) for way, each in paths.items()}
    manifest = _describe(tensors[FORWARD], path, bool(backward))
    task = manifest.task(Devices.of(jax.local_devices()[:1]))
    assert isinstance(task, TranslationTask)
    shapes = task.state_shapes["average"].variables
    weights = {
        way: to_variables(generator, of_direction(shapes, way), tensors[way], paths[way])
        for way, generator in task.builder.generators.items()
    }
    with outputs.filling(out, _FILES):
        folder = files.absolute(out)
        weights_file.write(folder, manifest.config, manifest.facts, by_direction(weights))
        manifest.write(folder)
    return manifest


def _read(path: str) -> Tensors:
    if path.endswith(".safetensors"):
        tensors = safetensors_file.read(path, example="")[0]
    else:  # BasicSR may save the generator and its average.
        tensors = torch_file.read_state_dict(torch_weights.read(path), path, "params_ema", "params")
    # DataParallel puts this before each name.
    tensors = {key.removeprefix("module."): each for key, each in tensors.items()}
    if any(".RDB" in key for key in tensors):
        for old, new in _RENAMED.items():
            tensors = {re.sub(rf"^(?:{old})(?=\.\w+$)", new, k): x for k, x in tensors.items()}
    return tensors


def _describe(tensors: Tensors, path: str, both_ways: bool) -> Manifest:
    kernels = {key.removesuffix(".weight"): x for key, x in tensors.items() if x.ndim == 4}
    has_scales = any(key.endswith(".weight") and x.ndim == 1 for key, x in tensors.items())
    found = _unet(kernels) or _resnet(kernels) or _rrdb(kernels) or _compact(kernels)
    if not found:
        raise unknown(path, f"its keys are such as {min(tensors, default='none')}")
    settings, input_channels, channels = found
    if upscales := "model.scale" in settings:
        if both_ways:
            raise UserError(f"{path} holds an upscaler, which has no --backward direction.")
        if settings["model.scale"] not in (1, 2, 4):
            raise unknown(path, "its scale is none of 1, 2 and 4")
        settings["perceptual.weight"] = 0.0
    else:
        settings[loading.OPTIONS]["norm"] = "scaled" if has_scales else "instance"
    if not {input_channels, channels} <= ({1, 3} if upscales else {1, 3, 4}):
        raise unknown(path, f"it takes {input_channels} channels and gives {channels}")
    if both_ways:
        settings |= {"data.paired": False, "cycle.weight": 10.0, "cycle.pool": 0}
    config = (upscaling if upscales else translation).defaults()
    loading.customise(config, settings)
    facts = {"input_channels": input_channels, "channels": channels}
    return Manifest(config, facts, "safetensors", step=0, imported=True)


def _unet(kernels: Tensors) -> Found | None:
    if not {"model.model.0", "model.model.3"} <= kernels.keys():
        return None
    first, levels = kernels["model.model.0"], len(kernels) // 2
    settings = _model("unet", first, levels=levels) | {"data.image_size": max(256, 2**levels)}
    return settings, first.shape[1], kernels["model.model.3"].shape[1]


def _resnet(kernels: Tensors) -> Found | None:
    blocks = _count(r"model\.\d+\.conv_block\.1", kernels)
    if not (blocks and {"model.1", f"model.{blocks + 17}"} <= kernels.keys()):
        return None
    first, dropout = kernels["model.1"], 0.5 * ("model.10.conv_block.6" in kernels)
    settings = _model("resnet", first, blocks=blocks, dropout=dropout)
    return settings, first.shape[1], len(kernels[f"model.{blocks + 17}"])


def _rrdb(kernels: Tensors) -> Found | None:
    if not {"conv_first", "body.0.rdb1.conv1", "conv_last"} <= kernels.keys():
        return None
    first, channels = kernels["conv_first"], len(kernels["conv_last"])
    sizes = {"blocks": _count(r"body\.\d+\.rdb1\.conv1", kernels)}
    settings = _model("rrdb", first, **sizes, growth=len(kernels["body.0.rdb1.conv1"]))
    scale = {channels * (4 // n) ** 2: n for n in (1, 2, 4)}.get(first.shape[1])
    return settings | {"model.scale": scale}, channels, channels


def _compact(kernels: Tensors) -> Found | None:
    count = _count(r"body\.\d+", kernels)
    if count < 2 or not {"body.0", last := f"body.{2 * count - 2}"} <= kernels.keys():
        return None
    channels = (first := kernels["body.0"]).shape[1]
    scale = {channels * n**2: n for n in (1, 2, 4)}.get(len(kernels[last]))
    return (
        _model("compact", first, convolutions=count - 2) | {"model.scale": scale},
        channels,
        channels,
    )


def _model(networks: str, first: np.ndarray, **options: Any) -> dict[str, Any]:
    return {"model.networks": networks, "model.width": len(first), loading.OPTIONS: options}


def _count(pattern: str, kernels: Tensors) -> int:
    return sum(bool(re.fullmatch(pattern, key)) for key in kernels)

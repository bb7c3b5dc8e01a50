"""Turning a generator of pix2pix or CycleGAN, as PyTorch saved it, into an export."""

import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from etils import epath

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import files, outputs
from jaxgan.models.translation import originals
from jaxgan.pretrained import safetensors_file, torch_file, torch_weights
from jaxgan.settings import loading, translation
from jaxgan.tasks.base import Weights
from jaxgan.tasks.translation.fakes import BACKWARD, FORWARD, by_direction, of_direction
from jaxgan.tasks.translation.task import TranslationTask
from jaxgan.training.workdir import weights_file
from jaxgan.training.workdir.manifest import Manifest

Tensors = dict[str, np.ndarray]

_FILES = r"config\.json|model\.safetensors"
# The originals translate with each picture's own statistics, and so never read these.
_RUNNING = ("running_mean", "running_var", "num_batches_tracked")


def import_generator(path: str, out: epath.PathLike, backward: str = "") -> Manifest:
    """`backward` is the file of a CycleGAN's other direction."""
    outputs.check_folder(out, _FILES, [path, *filter(None, [backward])])
    paths = {FORWARD: path} | ({BACKWARD: backward} if backward else {})
    tensors = {way: _read(each) for way, each in paths.items()}
    manifest = _describe(tensors[FORWARD], path, bool(backward))
    task = TranslationTask(manifest.config, manifest.facts, Devices.of(jax.local_devices()[:1]))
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


def to_variables(
    network: nn.Module, shapes: Weights, tensors: Mapping[str, np.ndarray], source: str
) -> Weights:
    """Flax's variables from a network's tensors, or from gradients under the same names."""
    left = {key: each for key, each in tensors.items() if not key.endswith(_RUNNING)}
    names = torch_names(network)
    variables = torch_weights.take_variables(
        shapes,
        left,
        lambda layers: names["/".join(layers)],
        lambda why: _unknown(source, why),
        source,
    )
    if left:
        raise _unknown(source, f"it also has {min(left)}")
    return variables


def torch_names(network: nn.Module) -> dict[str, str]:
    """PyTorch's name for each layer. A norm follows its convolution in a list of layers."""
    names = {}
    if isinstance(network, originals.UNet):
        for level in range(network.levels):
            block = "model.model." + "1.model." * (level > 0) + "3.model." * max(level - 1, 0)
            has_norm = 0 < level < network.levels - 1
            names[f"down{level}"] = f"{block}{min(level, 1)}"
            names[f"up{level}"] = f"{block}{5 if has_norm else 3}"
    elif isinstance(network, originals.ResidualGenerator):
        names = {"stem": "model.1", "down1": "model.4", "down2": "model.7"}
        for number in range(network.blocks):
            block = f"model.{10 + number}.conv_block"
            names[f"block{number}/first"] = f"{block}.1"
            names[f"block{number}/second"] = f"{block}.{6 if network.dropout else 5}"
        for name, offset in {"up2": 10, "up1": 13, "to_image": 17}.items():
            names[name] = f"model.{network.blocks + offset}"
    else:
        names = {f"conv{n}": f"model.{place}" for n, place in enumerate((0, 2, 5, 8, 11))}
    after = {name: torch.rpartition(".") for name, torch in names.items()}
    return names | {f"{name}_norm": f"{head}.{int(n) + 1}" for name, (head, _, n) in after.items()}


def _read(path: str) -> Tensors:
    if path.endswith(".safetensors"):
        tensors = safetensors_file.read(path, example="")[0]
    else:
        tensors = torch_file.read_state_dict(torch_weights.read(path), path)
    # DataParallel puts this before each name.
    return {key.removeprefix("module."): each for key, each in tensors.items()}


def _describe(tensors: Tensors, path: str, both_ways: bool) -> Manifest:
    """The files hold no settings, so all of them are told from the keys and the shapes."""
    kernels = {key: each for key, each in tensors.items() if each.ndim == 4}
    scales = any(key.endswith(".weight") and each.ndim == 1 for key, each in tensors.items())
    options: dict[str, Any] = {"norm": "scaled" if scales else "instance"}
    if {"model.model.0.weight", "model.model.3.weight"} <= kernels.keys():
        networks, first = "unet", kernels["model.model.0.weight"]
        channels, options["levels"] = kernels["model.model.3.weight"].shape[1], len(kernels) // 2
    else:
        blocks = sum(
            bool(re.fullmatch(r"model\.\d+\.conv_block\.1\.weight", key)) for key in kernels
        )
        if not (blocks and {"model.1.weight", f"model.{blocks + 17}.weight"} <= kernels.keys()):
            raise _unknown(path, f"its keys are such as {min(tensors, default='none')}")
        networks, first = "resnet", kernels["model.1.weight"]
        channels, options["blocks"] = len(kernels[f"model.{blocks + 17}.weight"]), blocks
        options["dropout"] = 0.5 * ("model.10.conv_block.6.weight" in kernels)
    if not {first.shape[1], channels} <= {1, 3, 4}:
        raise _unknown(path, f"it takes {first.shape[1]} channels and gives {channels}")
    settings = {"model.networks": networks, "model.width": len(first), loading.OPTIONS: options}
    settings |= {"data.image_size": max(256, 2 ** options.get("levels", 0))}
    if both_ways:
        settings |= {"data.paired": False, "cycle.weight": 10.0, "cycle.pool": 0}
    config = translation.defaults()
    loading.customise(config, settings)
    facts = {"input_channels": first.shape[1], "channels": channels}
    return Manifest(config, facts, "safetensors", step=0, imported=True)


def _unknown(path: str, reason: str) -> UserError:
    return UserError(
        f"{path} does not hold a generator of pix2pix or CycleGAN that jaxgan has: {reason}. Name "
        "a file such as latest_net_G.pth, of a U-Net or a residual generator."
    )

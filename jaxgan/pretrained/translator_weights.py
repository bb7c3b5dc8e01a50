"""A translator's variables under the names that its authors' PyTorch code gives them, and back."""

import collections
import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import numpy as np
from flax import traverse_util

from jaxgan.errors import UserError
from jaxgan.models.translation import originals, upscalers
from jaxgan.pretrained import torch_weights

Tensors = dict[str, np.ndarray]

NETWORKS = (
    originals.UNet,
    originals.ResidualGenerator,
    upscalers.RrdbGenerator,
    upscalers.CompactGenerator,
)
# The originals translate with each picture's own statistics, and so never read these.
_RUNNING = ("running_mean", "running_var", "num_batches_tracked")
_OF_BLOCK = re.compile(r"body\.(\d+)\.(rdb.*)")


def to_variables(
    network: nn.Module, shapes: Any, tensors: Mapping[str, np.ndarray], source: str
) -> Any:
    """Flax's variables from a network's tensors, or from gradients under the same names."""
    left, blocks = {}, collections.defaultdict[str, dict[int, np.ndarray]](dict)
    for key, tensor in tensors.items():
        if match := _OF_BLOCK.fullmatch(key):  # jaxgan stacks these, to run them as a loop.
            blocks[f"body.{match[2]}"][int(match[1])] = tensor
        elif not key.endswith(_RUNNING):
            left[key] = tensor
    for key, each in blocks.items():
        if sorted(each) != [*range(len(each))] or len({x.shape for x in each.values()}) > 1:
            raise unknown(source, f"its blocks differ in {key.removeprefix('body.')}")
        left[key] = np.stack([each[number] for number in range(len(each))])
    names = _names(network)
    variables = torch_weights.take_variables(
        shapes,
        left,
        lambda layers: names.get("/".join(layers), ".".join(layers)),
        lambda why: unknown(source, why),
        source,
    )
    if left:
        raise unknown(source, f"it also has {min(left)}")
    return variables


def to_tensors(network: nn.Module, params: Any) -> Tensors:
    """A state dict that the original network loads with `strict=True`."""
    names, tensors = _names(network), Tensors()
    for (*layers, leaf), value in traverse_util.flatten_dict(params).items():
        layer, value = names.get("/".join(layers), ".".join(layers)), np.asarray(value)
        key = f"{layer}.{'bias' if leaf == 'bias' else 'weight'}"
        value = np.moveaxis(value, (-1, -2), (-4, -3)) if leaf == "kernel" else value
        if layers[0] == "body":
            tensors |= {key.replace(".", f".{n}.", 1): each for n, each in enumerate(value)}
        else:
            tensors[key] = value
        if layers[-1].endswith("_norm"):
            unused = np.zeros_like(value), np.ones_like(value), np.array(0, np.int64)
            tensors |= {
                f"{layer}.{name}": each for name, each in zip(_RUNNING, unused, strict=True)
            }
    return {key: each.copy(order="C") for key, each in tensors.items()}


def unknown(path: str, reason: str) -> UserError:
    return UserError(
        f"{path} does not hold a generator of pix2pix, CycleGAN, ESRGAN or Real-ESRGAN: {reason}. "
        "Name a file such as latest_net_G.pth or RealESRGAN_x4plus.pth."
    )


def _names(network: nn.Module) -> dict[str, str]:
    """PyTorch's name for each layer whose own differs. A norm comes after its convolution."""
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
    elif isinstance(network, upscalers.CompactGenerator):
        for number in range(network.convolutions + 1):
            names |= {
                f"conv{number}": f"body.{2 * number}",
                f"slope{number}": f"body.{2 * number + 1}",
            }
        names["conv_last"] = f"body.{2 * network.convolutions + 2}"
    elif isinstance(network, originals.PatchCritic):
        names = {f"conv{n}": f"model.{place}" for n, place in enumerate((0, 2, 5, 8, 11))}
    after = {name: torch.rpartition(".") for name, torch in names.items()}
    return names | {f"{name}_norm": f"{head}.{int(n) + 1}" for name, (head, _, n) in after.items()}

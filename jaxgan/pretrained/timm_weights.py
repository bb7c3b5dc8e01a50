"""Reading timm's safetensors, from Hugging Face or from a file, as a backbone's variables."""

import dataclasses
from typing import Any

import numpy as np

from jaxgan.errors import UserError
from jaxgan.models.vision.backbones import variable_shapes
from jaxgan.pretrained import safetensors_file, torch_weights

_HEADS = ("fc", "classifier", "head.fc")
_VGG_DENSE_LAYERS = "pre_logits."


@dataclasses.dataclass(frozen=True)
class Pretrained:
    variables: dict[str, Any]  # The backbone's "params" and "batch_stats", in float32.
    head: dict[str, np.ndarray]  # "kernel" and "bias" of the last layer; empty if it was cut off.
    sha256: str


def load_timm(name: str, source: str) -> Pretrained:
    """Weights for `backbone(name)` from a Hugging Face name, a folder or a file."""
    tensors, sha256 = safetensors_file.read(source, example="timm/resnet18.a1_in1k")
    tensors = {key: x for key, x in tensors.items() if not key.startswith(_VGG_DENSE_LAYERS)}
    head = {}
    for layer in _HEADS:
        if {f"{layer}.weight", f"{layer}.bias"} <= tensors.keys():
            weight, bias = tensors.pop(f"{layer}.weight"), tensors.pop(f"{layer}.bias")
            head = {"kernel": weight.T, "bias": bias}
    return Pretrained(_variables(name, tensors, source), head, sha256)


def _variables(name: str, tensors: dict[str, np.ndarray], source: str) -> dict[str, Any]:
    layers = {key.rpartition(".")[0] for key in tensors}
    as_spelt = {layer.replace("_", "."): layer for layer in layers}

    def layer_name(path: list[str]) -> str:
        dotted = ".".join(path[1:]).replace("_", ".")  # The first is the stage, which timm lacks.
        return as_spelt.get(dotted, dotted)

    def mismatch(reason: str) -> UserError:
        return UserError(
            f"{source} does not hold timm's {name}: {reason}. "
            "Choose the backbone that these weights were made for, or other weights."
        )

    shapes = variable_shapes(name)
    variables = torch_weights.take_variables(shapes, tensors, layer_name, mismatch, source)
    if tensors:  # A ResNet-34 has every tensor of a ResNet-18, and more.
        raise mismatch(f"it also has {min(tensors)}")
    return variables

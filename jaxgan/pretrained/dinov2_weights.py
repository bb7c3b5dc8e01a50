"""Reading DINOv2's safetensors, as Meta publishes them on Hugging Face, as a ViT's variables."""

import math
from typing import Any

import jax
import numpy as np

from jaxgan.errors import UserError
from jaxgan.models.vision.backbones import variable_shapes
from jaxgan.models.vision.vit import HEAD_WIDTH, ViT
from jaxgan.pretrained import safetensors_file, torch_weights
from jaxgan.pretrained.timm_weights import Pretrained

DEFAULT = "facebook/dinov2-large"  # The ViT-L/14 of published distances.

_LAYERS = {
    **{name: f"attention.attention.{name}" for name in ("query", "key", "value")},
    "output": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
    "patches": "embeddings.patch_embeddings.projection",
}


def load_dinov2(source: str) -> tuple[ViT, dict[str, Any], str]:
    """The network of the weights' sizes, its variables and their file's SHA-256."""
    source = source or DEFAULT

    def mismatch(reason: str) -> UserError:
        return UserError(
            f"{source} does not hold a DINOv2 that jaxgan reads: {reason}. Use "
            "facebook/dinov2-small, -base or -large, or a copy of its model.safetensors."
        )

    tensors, sha256 = safetensors_file.read(source, example=DEFAULT)
    tensors = {key.replace(".lambda1", ".gain"): tensor for key, tensor in tensors.items()}
    tensors.pop("embeddings.mask_token", None)  # Only its own training uses this.
    positions = tensors.get("embeddings.position_embeddings", np.zeros(0))
    if positions.ndim != 3 or positions.shape[1] < 2:
        raise mismatch("it lacks embeddings.position_embeddings")
    _, tokens, width = positions.shape
    if not width or width % HEAD_WIDTH:
        raise mismatch(f"its width, {width}, is not a multiple of {HEAD_WIDTH}")
    depth = sum(key.endswith(".norm1.weight") for key in tensors)
    network = ViT(width, depth, grid=math.isqrt(tokens - 1))
    image = np.zeros((1, network.patch, network.patch, 3), np.float32)
    shapes = jax.eval_shape(network.init, jax.random.key(0), image)
    variables = torch_weights.take_variables(shapes, tensors, _layer_name, mismatch, source)
    if tensors:  # The networks with registers have every other tensor too.
        raise mismatch(f"it also has {min(tensors)}")
    return network, variables, sha256


def load_dinov2_backbone(name: str, source: str) -> Pretrained:
    """The same weights, divided among the stages of `backbone(name)`."""
    _, variables, sha256 = load_dinov2(source)
    stages, found = variable_shapes(name)["params"], variables["params"]
    wanted = {layer: shapes for stage in stages.values() for layer, shapes in stage.items()}
    if jax.tree.map(np.shape, found) != jax.tree.map(lambda x: x.shape, wanted):
        raise UserError(
            f"{source} holds a DINOv2 of another size than {name}. Choose its backbone."
        )
    params = {stage: {layer: found[layer] for layer in stages[stage]} for stage in stages}
    return Pretrained({"params": params}, {}, sha256)


def _layer_name(path: list[str]) -> str:
    match path:
        case [block, layer]:
            return f"encoder.{block.replace('_', '.')}.{_LAYERS.get(layer, layer)}"
        case [layer]:
            return _LAYERS.get(layer, layer)
    return "embeddings"

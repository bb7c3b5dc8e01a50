"""The pretrained networks in whose features images are compared."""

import dataclasses
import logging
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.errors import UserError
from jaxgan.flops import flops_of
from jaxgan.metrics.generative.measure import Encoder
from jaxgan.models.vision import backbones, inception
from jaxgan.pretrained import inception_weights
from jaxgan.pretrained.dinov2_weights import load_dinov2
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.registry import BACKBONE_WEIGHTS
from jaxgan.settings.scoring import NETWORKS

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Network:
    name: str
    sha256: str  # Of the weights file.
    prefix: str  # For the names of scores. Only the network of published FIDs has none.
    input_size: int
    encoder: Encoder  # Gives "features", and "logits" if the weights include the last layer.


def load_network(settings: ConfigDict, devices: Devices) -> Network:
    """The network that `config.eval` names. This compiles nothing."""
    name = settings.features
    if name not in NETWORKS:
        raise UserError(f"{name!r} is not a network. Choose one of {', '.join(NETWORKS)}.")
    try:
        if name == "inception":
            return _inception(settings.weights, devices)
        if name == "dinov2":
            return _dinov2(settings.weights, settings.dinov2_size, devices)
        return _resnet(name, settings.weights, settings.resnet_size, devices)
    except UserError as error:
        others = ", ".join(each for each in NETWORKS if each != name)
        raise UserError(
            f"Scoring with {name} needs its weights. {error}\n"
            "Give their path as --config.eval.weights, or choose other features with "
            f"--config.eval.features ({others}, or swd, which needs no weights), "
            "or train without scoring by --mode=train."
        ) from error


def flops_per_image(settings: ConfigDict) -> int:
    """Of the network that `config.eval` names, without its weights."""
    name = settings.features
    if name not in NETWORKS:
        return 0
    network: nn.Module = inception.Inception()
    side, kind, options = inception.INPUT_SIZE, "uint8", dict[str, Any]()
    if name != "inception":
        side, kind, options = settings.resnet_size, "float32", {"train": False}
        if name == "dinov2":  # Its weights' name tells its size.
            size = next((each for each in ("small", "base") if each in settings.weights), "large")
            name, side = f"dinov2_{size}", settings.dinov2_size
        network = backbones.backbone(name)
    image = jax.ShapeDtypeStruct((1, side, side, 3), kind)
    return flops_of(lambda x: network.init_with_output(jax.random.key(0), x, **options)[0], image)


def _inception(source: str, devices: Devices) -> Network:
    variables, sha256 = inception_weights.load_inception(source)
    prefix = ""
    if sha256 != inception_weights.CANONICAL_SHA256:
        prefix = f"inception_{sha256[:8]}_"
        _log.warning(
            "%s is not the file behind published FIDs: its SHA-256 is %s. Scores are named "
            "eval/%sfid and so on, and cannot be compared with published ones.",
            *(source, sha256, prefix),
        )
    encoder = Encoder(_apply_inception, variables, devices)
    return Network("inception", sha256, prefix, inception.INPUT_SIZE, encoder)


def _apply_inception(variables: Tree, images: jax.Array) -> dict[str, jax.Array]:
    rgb = jnp.broadcast_to(images, (*images.shape[:3], 3))
    outputs: Tree = inception.Inception().apply(variables, rgb)
    return dict(zip(("features", "logits"), outputs, strict=True))


def _dinov2(source: str, size: int, devices: Devices) -> Network:
    network, variables, sha256 = load_dinov2(source)

    def apply(variables: Tree, images: jax.Array) -> dict[str, jax.Array]:
        shape = (len(images), size, size, images.shape[-1])
        # This is Pillow's bicubic filter, which published distances use.
        resized = jax.image.resize(images.astype(jnp.float32), shape, "cubic").clip(0, 255)
        features: Tree = network.apply(variables, backbones.normalize(resized))
        return {"features": features}

    return Network("dinov2", sha256, "dinov2_", size, Encoder(apply, variables, devices))


def _resnet(name: str, source: str, size: int, devices: Devices) -> Network:
    pretrained = load_timm(name, source or BACKBONE_WEIGHTS[name])

    def apply(variables: Tree, images: jax.Array) -> dict[str, jax.Array]:
        body, head = variables
        shape = (len(images), size, size, images.shape[-1])
        inputs = backbones.normalize(jax.image.resize(images.astype(jnp.float32), shape, "linear"))
        features: Tree = backbones.backbone(name).apply(body, inputs, train=False)
        if not head:
            return {"features": features}
        return {"features": features, "logits": features @ head["kernel"] + head["bias"]}

    encoder = Encoder(apply, (pretrained.variables, pretrained.head), devices)
    return Network(name, pretrained.sha256, f"{name}_", size, encoder)

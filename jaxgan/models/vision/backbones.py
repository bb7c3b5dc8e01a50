"""The ImageNet networks by name, and the classifier built on one."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.vision.densenet import densenet
from jaxgan.models.vision.resnet import resnet
from jaxgan.models.vision.stages import Backbone
from jaxgan.registry import BACKBONES

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


@dataclasses.dataclass(frozen=True)
class _Stages:
    """The registered builder of a backbone that is a chain of five stages."""

    make: Callable[[], tuple[nn.Module, ...]]

    def __call__(self, spec: Any) -> Backbone:
        return Backbone(self.make(), spec.dtype, parent=None)


resnet18 = _Stages(lambda: resnet((2, 2, 2, 2), bottleneck=False))
resnet50 = _Stages(lambda: resnet((3, 4, 6, 3), bottleneck=True))
densenet121 = _Stages(lambda: densenet((6, 12, 24, 16)))
densenet201 = _Stages(lambda: densenet((6, 12, 48, 32)))


def backbone(name: str, dtype: Any = jnp.float32, frozen: int = 0) -> Backbone:
    """A built-in backbone. Its `__call__(normalised images, train)` gives pooled features."""
    return Backbone(cast(_Stages, BACKBONES[name]).make(), dtype, frozen, parent=None)


def normalize(images: jax.typing.ArrayLike) -> jax.Array:
    """From values of 0 to 255 to a backbone's input. Grey broadcasts to three channels."""
    return (jnp.asarray(images, jnp.float32) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


class Classifier(nn.Module):
    """From NHWC values of 0 to 255 to float32 logits."""

    backbone: nn.Module
    classes: int

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        features = self.backbone(normalize(images), train).astype(jnp.float32)
        # From zero, the head sends no random gradients into a pretrained backbone.
        return nn.Dense(self.classes, kernel_init=nn.initializers.zeros, name="head")(features)

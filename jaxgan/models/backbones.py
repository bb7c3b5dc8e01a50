"""The ImageNet networks by name, and the classifier built on one."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.densenet import densenet
from jaxgan.models.resnet import resnet
from jaxgan.models.stages import Backbone

_STAGES: dict[str, Callable[[], tuple[nn.Module, ...]]] = {
    "resnet18": functools.partial(resnet, (2, 2, 2, 2), bottleneck=False),
    "resnet50": functools.partial(resnet, (3, 4, 6, 3), bottleneck=True),
    "densenet121": functools.partial(densenet, (6, 12, 24, 16)),
    "densenet201": functools.partial(densenet, (6, 12, 48, 32)),
}
_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


def backbone(name: str, dtype: Any = jnp.float32, frozen: int = 0) -> Backbone:
    """Its `__call__(normalised images, train)` gives pooled features."""
    return Backbone(_STAGES[name](), dtype, frozen, parent=None)


def normalize(images: jax.typing.ArrayLike) -> jax.Array:
    """From values of 0 to 255 to a backbone's input. Grey broadcasts to three channels."""
    return (jnp.asarray(images, jnp.float32) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


class Classifier(nn.Module):
    """From NHWC values of 0 to 255 to float32 logits."""

    backbone: Backbone
    classes: int

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        features = self.backbone(normalize(images), train)
        # From zero, the head sends no random gradients into a pretrained backbone.
        return nn.Dense(self.classes, kernel_init=nn.initializers.zeros, name="head")(features)

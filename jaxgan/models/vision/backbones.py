"""The pretrained networks by name, and the classifier built on one."""

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.models.vision.convnext import convnext
from jaxgan.models.vision.densenet import densenet
from jaxgan.models.vision.efficientnet import efficientnet
from jaxgan.models.vision.resnet import resnet
from jaxgan.models.vision.stages import Backbone
from jaxgan.models.vision.vgg import vgg
from jaxgan.models.vision.vit import vit
from jaxgan.registry import BACKBONES

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


@dataclasses.dataclass(frozen=True)
class _Stages:
    """The registered builder of a backbone that is a chain of five stages."""

    make: Callable[[], tuple[nn.Module, ...]]

    def __call__(self, spec: Any) -> Backbone:
        return Backbone(self.make(), spec.dtype, parent=None)


def _efficientnet(number: int) -> Callable[..., Backbone]:
    # timm has ImageNet weights for the three largest as ports from TensorFlow.
    def build(spec: Any, from_tensorflow: bool = number >= 5) -> Backbone:
        return Backbone(efficientnet(number), spec.dtype, 0, from_tensorflow, parent=None)

    return build


resnet18 = _Stages(lambda: resnet((2, 2, 2, 2), bottleneck=False))
resnet50 = _Stages(lambda: resnet((3, 4, 6, 3), bottleneck=True))
densenet121 = _Stages(lambda: densenet((6, 12, 24, 16)))
densenet201 = _Stages(lambda: densenet((6, 12, 48, 32)))
efficientnet_b0, efficientnet_b1, efficientnet_b2, efficientnet_b3 = map(_efficientnet, range(4))
efficientnet_b4, efficientnet_b5, efficientnet_b6, efficientnet_b7 = map(_efficientnet, range(4, 8))
convnext_tiny = _Stages(lambda: convnext(96, (3, 3, 9, 3)))
convnext_small = _Stages(lambda: convnext(96, (3, 3, 27, 3)))
convnext_base = _Stages(lambda: convnext(128, (3, 3, 27, 3)))
vgg16 = _Stages(lambda: vgg((2, 2, 3, 3, 3)))
vgg19 = _Stages(lambda: vgg((2, 2, 4, 4, 4)))
dinov2_small = _Stages(lambda: vit(384, 12))
dinov2_base = _Stages(lambda: vit(768, 12))
dinov2_large = _Stages(lambda: vit(1024, 24))


def backbone(name: str, dtype: Any = jnp.float32, frozen: int = 0) -> Backbone:
    """A built-in backbone. Its `__call__(normalised images, train)` gives pooled features."""
    return BACKBONES[name](types.SimpleNamespace(dtype=dtype)).clone(frozen=frozen)


@functools.cache
def variable_shapes(name: str) -> Any:
    init = functools.partial(backbone(name).init, train=False)
    return jax.eval_shape(init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))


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

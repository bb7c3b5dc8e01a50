"""Real-ESRGAN's perceptual term: the error of a frozen VGG-19's features, before their ReLUs."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgan import registry
from jaxgan.errors import UserError
from jaxgan.models.vision import backbones
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.tasks import modules
from jaxgan.tasks.base import Weights
from jaxgan.tasks.gan.terms.term import Context, Term

BACKBONE = "vgg19"
# The last convolution of each stage, from conv1_2 to conv5_4, under timm's numbers.
_WEIGHTS = {2: 0.1, 7: 0.1, 16: 1.0, 25: 1.0, 34: 1.0}


def term(weight: float, dtype: Any) -> Term:
    def maps(step: Context, images: jax.Array) -> list[jax.Array]:
        _, found = backbones.backbone(BACKBONE, dtype).apply(
            step.state[step.name].stats[modules.FROZEN],
            backbones.normalize(127.5 * (images + 1)),
            train=False,
            capture_intermediates=True,
        )
        stages = found[modules.INTERMEDIATES]
        return [
            stages[f"stages_{n}"][f"features_{last}"]["__call__"][0]
            for n, last in enumerate(_WEIGHTS)
        ]

    def error(step: Context) -> jax.Array:
        layers = zip(_WEIGHTS.values(), maps(step, step.fake), maps(step, step.target), strict=True)
        return jnp.stack([w * abs(a - b).mean(dtype=jnp.float32) for w, a, b in layers]).sum()

    def zeros(_: Context) -> Weights:
        """`pretrained` replaces them."""
        return {modules.FROZEN: jax.tree.map(jnp.zeros_like, backbones.variable_shapes(BACKBONE))}

    return Term("perceptual", weight, error, "loss/generator_perceptual", zeros)


def weights_source(named: str) -> str:
    return named or registry.BACKBONE_WEIGHTS[BACKBONE]


def pretrained(named: str) -> Weights:
    try:
        return {modules.FROZEN: load_timm(BACKBONE, weights_source(named)).variables}
    except UserError as error:
        raise type(error)(f"{error}\nThe setting is config.perceptual.weights.") from error

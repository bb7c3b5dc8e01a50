"""The builders of translators. Their keyword arguments are `config.model.options`."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan import user_code
from jaxgan.errors import UserError
from jaxgan.models.gan.layers import LayerOptions
from jaxgan.models.translation import originals
from jaxgan.models.translation.light import MOST_LEVELS, LightCritic, LightGenerator
from jaxgan.registry import TRANSLATORS
from jaxgan.tasks import modules
from jaxgan.tasks.gan.networks import convolution_form
from jaxgan.tasks.modules import Spec, require

Networks = tuple[nn.Module, nn.Module]

_LEAST_JUDGED = 24  # The patch critic has no logit for a smaller side.


def unet(spec: Spec, levels: int = 8, norm: str = "scaled", dropout: float = 0.5) -> Networks:
    require(int, 5, 12, levels=levels)
    options, critic = _original_parts(spec, norm, dropout)
    return originals.UNet(options, spec.shape[2], levels, dropout), critic


def resnet(spec: Spec, blocks: int = 9, norm: str = "instance", dropout: float = 0.0) -> Networks:
    require(int, 1, 100, blocks=blocks)
    options, critic = _original_parts(spec, norm, dropout)
    return originals.ResidualGenerator(options, spec.shape[2], blocks, dropout), critic


def light(spec: Spec, levels: int = 2, blocks: int = 3, keeps_input: bool = True) -> Networks:
    require(int, 1, MOST_LEVELS, levels=levels)
    require(int, 0, 100, blocks=blocks)
    if any(side % 8 for side in spec.shape[:2]):
        raise UserError("The light critic needs crops whose sides are multiples of 8.")
    model, channels = spec.config.model, spec.shape[2]
    options = LayerOptions(spec.dtype, convolution_form(spec), spectral_norm="none")
    keeps_input = keeps_input and channels == spec.input_channels
    judging = dataclasses.replace(options, spectral_norm="exact")
    return (
        LightGenerator(options, channels, model.width, levels, blocks, keeps_input),
        LightCritic(judging, model.critic_width or model.width),
    )


def build(spec: Spec) -> Networks:
    """The generator and the critic that the config names, for crops of `spec.shape`."""
    name = spec.config.model.networks
    networks = modules.build(TRANSLATORS, name, spec)
    if not isinstance(networks, tuple | list) or len(networks) != 2:
        raise UserError(f"The builder of the translator {name!r} must return (generator, critic).")
    stride = stride_of(networks[0]) * spec.scale
    if any(side % stride for side in spec.shape[:2]):
        raise UserError(
            f"The generator needs sides that are multiples of {stride}, but the crops are "
            f"{spec.shape[1]} x {spec.shape[0]}. Change config.data.image_size or "
            "config.augment.crop, or lower config.model.options.levels."
        )
    if name not in TRANSLATORS.built_in or spec.scale > 1:
        _check(name, (networks[0], networks[1]), spec)
    return networks[0], networks[1]


def input_shape(spec: Spec) -> tuple[int, int, int]:
    return spec.shape[0] // spec.scale, spec.shape[1] // spec.scale, spec.input_channels


def stride_of(generator: nn.Module) -> int:
    return getattr(generator, "stride", 1)


def _original_parts(spec: Spec, norm: str, dropout: float) -> tuple[originals.Options, nn.Module]:
    require(float, 0, 0.99, dropout=dropout)
    if norm not in originals.NORMS:
        choices = ", ".join(originals.NORMS)
        raise UserError(f"config.model.options.norm is {norm!r}, but must be one of {choices}.")
    if any(side < _LEAST_JUDGED or side % 8 for side in spec.shape[:2]):
        raise UserError(
            f"The patch critic needs crops whose sides are multiples of 8, from {_LEAST_JUDGED} px."
        )
    config, width = spec.config, spec.config.model.width
    options = originals.Options(width, norm, spec.dtype, convolution_form(spec), config.remat)
    judging = dataclasses.replace(options, width=config.model.critic_width or width)
    return options, originals.PatchCritic(judging)


def _check(name: str, networks: Networks, spec: Spec) -> None:
    inputs = jax.ShapeDtypeStruct((2, *input_shape(spec)), jnp.float32)
    images = jax.ShapeDtypeStruct((2, *spec.shape), jnp.float32)
    modules.check(
        networks[0], f"The generator of {name!r}", "(images, train)", (inputs,), images.shape
    )

    def judge(*arguments: jax.Array | None) -> jax.Array:
        return modules.initialize(networks[1], jax.random.key(0), *arguments, True)[0]

    is_told = spec.config.data.paired and spec.config.task == "translation"
    with user_code.reporting_faults(
        f"The critic of {name!r} failed when called as (images, inputs, train)"
    ):
        logits = jax.eval_shape(judge, images, inputs if is_told else None)
    if getattr(logits, "shape", ())[:1] != (2,):
        raise UserError(f"The critic of {name!r} must return one array, with a row for each image.")

"""The builders of upscalers. Their keyword arguments are `config.model.options`."""

import flax.linen as nn

from jaxgan.errors import UserError
from jaxgan.models.gan.layers import LayerOptions
from jaxgan.models.translation import upscalers
from jaxgan.models.translation.light import LightCritic
from jaxgan.tasks.gan.networks import convolution_form
from jaxgan.tasks.modules import Spec, require
from jaxgan.tasks.translation.networks import Networks

_CRITICS = {"unet": upscalers.UNetCritic, "light": LightCritic}


def rrdb(spec: Spec, blocks: int = 23, growth: int = 32, critic: str = "unet") -> Networks:
    require(int, 1, 100, blocks=blocks)
    require(int, 1, 2048, growth=growth)
    options, judge = _parts(spec, critic)
    return upscalers.RrdbGenerator(
        options, spec.scale, spec.config.model.width, growth, blocks
    ), judge


def compact(spec: Spec, convolutions: int = 32, critic: str = "unet") -> Networks:
    require(int, 0, 100, convolutions=convolutions)
    options, judge = _parts(spec, critic)
    return upscalers.CompactGenerator(
        options, spec.scale, spec.config.model.width, convolutions
    ), judge


def _parts(spec: Spec, critic: str) -> tuple[LayerOptions, nn.Module]:
    if spec.config.task != "upscaling":
        raise UserError(f"{spec.config.model.networks} is an upscaler. Use configs/upscale.py.")
    if critic not in _CRITICS:
        raise UserError(f"config.model.options.critic is {critic!r}, but must be unet or light.")
    model = spec.config.model
    options = LayerOptions(spec.dtype, convolution_form(spec), "exact", remat=spec.config.remat)
    return options, _CRITICS[critic](options, model.critic_width or model.width)

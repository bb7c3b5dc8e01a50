"""The builders of StyleGAN2 and R3GAN. Their keyword arguments are `config.model.options`."""

from jaxgan.errors import UserError
from jaxgan.models.gan.r3gan import R3Critic, R3Generator
from jaxgan.models.gan.sizes import Pyramid
from jaxgan.models.gan.stages import Stages
from jaxgan.models.gan.stylegan2 import StyleCritic, StyleGenerator
from jaxgan.models.gan.stylegan2.critic import ARCHITECTURES
from jaxgan.tasks.gan.networks import convolution_form
from jaxgan.tasks.modules import Spec, require

_MOST_LAYERS = 100
_MOST_WIDTH = 2**24  # The limit on parameters is met long before.


def stylegan2(
    spec: Spec,
    w_dim: int = 512,
    mapping_layers: int = 2,
    mapping_gain: float = 0.01,
    style_mixing: float = 0.9,
    clamp: float = 256.0,
    channel_base: int = 0,
    channel_max: int = 0,
    critic: str = "resnet",
    critic_channel_base: int = 0,
    critic_channel_max: int = 0,
    critic_mapping_layers: int = 8,
    critic_mapping_gain: float = 0.01,
    group: int = 4,
    frozen_layers: int = 0,
) -> tuple[StyleGenerator, StyleCritic]:
    require(int, 1, _MOST_WIDTH, w_dim=w_dim)
    require(int, 1, _MOST_LAYERS, mapping_layers=mapping_layers)
    require(int, 0, _MOST_LAYERS, critic_mapping_layers=critic_mapping_layers)
    require(int, 0, _MOST_WIDTH, group=group, frozen_layers=frozen_layers)
    require(float, 1e-6, 1, mapping_gain=mapping_gain, critic_mapping_gain=critic_mapping_gain)
    require(float, 0, 1, style_mixing=style_mixing)
    require(float, 0, 1e30, clamp=clamp)
    if critic not in ARCHITECTURES:
        raise UserError(f"config.model.options.critic is {critic!r}, but must be resnet or orig.")
    rows = spec.config.batch_size // spec.config.accumulate
    if 0 < group < rows and rows % group:
        raise UserError(
            f"The critic compares images in groups of {group}, which do not divide its batch of "
            f"{rows}. Change config.batch_size or config.model.options.group."
        )
    # From 512 px on, NVIDIA's networks are twice as wide at each resolution.
    base = 512 if max(spec.shape[:2]) >= 512 else 256
    own, critics = _stages(
        spec, base, channel_base, channel_max, critic_channel_base, critic_channel_max
    )
    mapping = mapping_layers, mapping_gain
    critic_mapping = critic_mapping_layers, critic_mapping_gain
    return (
        StyleGenerator(own, spec.shape[2], spec.classes, w_dim, *mapping, clamp, style_mixing),
        StyleCritic(critics, spec.classes, critic, group, *critic_mapping, clamp, frozen_layers),
    )


def r3gan(
    spec: Spec,
    group_width: int = 16,
    blocks: int = 2,
    channel_base: int = 0,
    channel_max: int = 0,
    critic_channel_base: int = 0,
    critic_channel_max: int = 0,
) -> tuple[R3Generator, R3Critic]:
    require(int, 1, _MOST_WIDTH, group_width=group_width)
    require(int, 1, _MOST_LAYERS, blocks=blocks)
    own, critics = _stages(
        spec, 256, channel_base, channel_max, critic_channel_base, critic_channel_max
    )
    for inner in (2 * each.width(side) for each in (own, critics) for side in each.resolutions):
        if inner > group_width and inner % group_width:
            raise UserError(
                f"An R3GAN block would be {inner} channels wide, which groups of {group_width} do "
                "not divide. Change config.model.width or config.model.options.group_width."
            )
    return (
        R3Generator(own, spec.classes, group_width, blocks, spec.shape[2]),
        R3Critic(critics, spec.classes, group_width, blocks),
    )


def _stages(
    spec: Spec, base_per_width: int, base: int, most: int, critic_base: int, critic_most: int
) -> tuple[Stages, Stages]:
    """The generator's and the critic's. A size that is not given follows `config.model.width`."""
    require(int, 0, _MOST_WIDTH, channel_base=base, critic_channel_base=critic_base)
    require(int, 0, _MOST_WIDTH, channel_max=most, critic_channel_max=critic_most)
    config, pyramid = spec.config, Pyramid.of(*spec.shape[:2])
    width, critic_width = config.model.width, config.model.critic_width or config.model.width
    base, most = base or base_per_width * width, most or 8 * width
    critic_base = critic_base or base * critic_width // width
    critic_most = critic_most or most * critic_width // width
    if min(base, critic_base) < pyramid.resolutions[-1] or not critic_most:
        raise UserError(
            "The largest map would have no channels. Raise config.model.width, or "
            f"config.model.options.channel_base to at least {pyramid.resolutions[-1]}."
        )
    shared = spec.dtype, convolution_form(spec), config.remat
    return Stages(pyramid, base, most, *shared), Stages(pyramid, critic_base, critic_most, *shared)

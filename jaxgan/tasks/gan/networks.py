"""The two networks and their optimisers, from a config."""

import dataclasses

import optax
from ml_collections import ConfigDict

from jaxgan.devices import Devices
from jaxgan.models import folding
from jaxgan.models.gan import Critic, Generator
from jaxgan.models.gan_layers import Style
from jaxgan.models.plain_gan import PlainCritic, PlainGenerator

_NETWORKS: dict[str, tuple[type[Generator], type[Critic]]] = {
    "residual": (Generator, Critic),
    "plain": (PlainGenerator, PlainCritic),
}


def build_networks(
    config: ConfigDict, classes: int, channels: int, devices: Devices
) -> tuple[Generator, Critic]:
    model, image_size = config.model, config.data.image_size
    attention_size = (model.attention_size or min(image_size // 4, 64)) if model.attention else 0
    style = Style(
        dtype=devices.compute_dtype(config.precision),
        form=folding.best_form(devices.kind) if config.folding == "auto" else config.folding,
        spectral_norm=model.spectral_norm,
        orthogonal=model.orthogonal_init,
        remat=config.remat,
    )
    generator_class, critic_class = _NETWORKS[model.blocks]
    generator = generator_class(
        image_size=image_size,
        channels=channels,
        classes=classes,
        width=model.width,
        attention_size=attention_size,
        shared_embedding=model.shared_embedding,
        hierarchical_noise=model.hierarchical_noise,
        style=style,
    )
    critic = critic_class(
        classes=classes,
        width=model.critic_width or model.width,
        attention_size=attention_size,
        batch_deviation=model.batch_deviation,
        style=dataclasses.replace(style, spectral_norm=model.critic_spectral_norm),
    )
    return generator, critic


def build_optimizer(settings: ConfigDict, learning_rate: float) -> optax.GradientTransformation:
    if settings.name == "rmsprop":
        # As a schedule, because plain RMSProp keeps no count of its updates.
        rate = optax.constant_schedule(learning_rate)
        return optax.rmsprop(rate, decay=settings.beta2, eps=settings.epsilon, eps_in_sqrt=False)
    return optax.adam(learning_rate, settings.beta1, settings.beta2, settings.epsilon)

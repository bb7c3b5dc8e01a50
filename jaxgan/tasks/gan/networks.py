"""A GAN's networks, from a config."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.errors import UserError
from jaxgan.models.conv import folding
from jaxgan.models.gan.heads import Heads
from jaxgan.models.gan.layers import LayerOptions
from jaxgan.models.gan.plain import PlainCritic, PlainGenerator
from jaxgan.models.gan.sagan import Critic, Generator
from jaxgan.models.gan.skip import ModulatedGenerator, SkipGenerator
from jaxgan.registry import GANS
from jaxgan.settings import gan_sizes
from jaxgan.tasks import modules


def build_networks(name: str, spec: modules.Spec) -> tuple[nn.Module, nn.Module]:
    """The generator and the critic that are registered under `name`."""
    networks = modules.build(GANS, name, spec)
    if name not in GANS.built_in:
        _check(name, networks, spec)
    return networks


def _check(name: str, networks: object, spec: modules.Spec) -> None:
    if not isinstance(networks, tuple | list) or len(networks) != 2:
        raise UserError(f"The builder of the network {name!r} must return (generator, critic).")
    rows = max(spec.config.batch_size // spec.config.accumulate, 1)
    z = jax.ShapeDtypeStruct((rows, spec.config.model.z_dim), jnp.float32)
    images = jax.ShapeDtypeStruct((rows, *spec.shape), jnp.float32)
    labels = jax.ShapeDtypeStruct((rows,), jnp.int32)
    calls = [
        ("generator", "(z, labels, train)", (z, labels), images.shape),
        ("critic", "(images, labels, train)", (images, labels), labels.shape),
    ]
    for network, (role, *call) in zip(networks, calls, strict=True):
        what = f"The {role} of {name!r}"
        variables = modules.check(network, what, *call)  # type: ignore[arg-type]
        if "params" not in variables:
            raise UserError(f"{what} has no parameters to train.")
        if "history" in variables:
            raise UserError(f"{what} has a collection 'history', which jaxgan uses. Rename it.")


def _built_in(
    generator_class: type[Generator], critic_class: type[Critic], spec: modules.Spec
) -> tuple[Generator, Critic]:
    config, classes = spec.config, spec.classes
    model, image_size, channels = config.model, spec.shape[:2], spec.shape[2]
    attention_size = gan_sizes.attention_side(model, image_size)
    options = LayerOptions(
        dtype=spec.dtype,
        form=convolution_form(spec),
        spectral_norm=model.spectral_norm,
        orthogonal=model.orthogonal_init,
        remat=config.remat,
    )
    generator = generator_class(
        image_size=image_size,
        channels=channels,
        classes=classes,
        width=model.width,
        attention_size=attention_size,
        shared_embedding=model.shared_embedding,
        hierarchical_noise=model.hierarchical_noise,
        options=options,
    )
    critic = critic_class(
        classes=classes,
        width=model.critic_width or model.width,
        attention_size=attention_size,
        batch_deviation=model.batch_deviation,
        options=dataclasses.replace(options, spectral_norm=model.critic_spectral_norm),
    )
    return generator, critic


residual = functools.partial(_built_in, Generator, Critic)
plain = functools.partial(_built_in, PlainGenerator, PlainCritic)
skip = functools.partial(_built_in, SkipGenerator, PlainCritic)
modulated = functools.partial(_built_in, ModulatedGenerator, PlainCritic)


def build_heads(spec: modules.Spec) -> Heads:
    options = LayerOptions(spec.dtype, convolution_form(spec), spectral_norm="exact")
    return Heads(spec.classes, spec.config.heads.width, options)


def convolution_form(spec: modules.Spec) -> str:
    chosen = spec.config.folding
    return folding.best_form(spec.device_kind) if chosen == "auto" else chosen

"""Signs that a GAN has collapsed, or that its critic has learnt the data by heart."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from jaxgan.models.gan import spectral
from jaxgan.tasks.base import Report, State
from jaxgan.tasks.gan import spacing
from jaxgan.tasks.gan.model import GanModel
from jaxgan.tasks.player import Player

_PAIRS = 48
# An accurate critic cannot have memorised images that it has hardly seen.
_EPOCHS_TO_MEMORISE = 20


def diagnose(model: GanModel, state: State, step: int, real_spacing: Callable[[], float]) -> Report:
    config = model.task.config
    past = jax.device_get(state["critic"].stats["history"])
    variety = _deviation_within_class(model) / max(float(past["real_deviation"]), 1e-6)
    accuracy = float(past["accuracy"])
    norms = _largest_spectral_norms({name: state[name] for name in ("generator", "critic")})
    apart = spacing.of_samples(model)
    scalars = {"health/variety": variety, "health/spacing": apart}
    scalars["health/critic_accuracy"] = accuracy
    scalars |= {f"spectral_norm/{name}": float(norm) for name, norm in norms.items()}
    if step < config.health.grace_steps:
        return Report(scalars)
    if variety < config.health.min_variety:
        return Report(
            scalars,
            alarm=f"The generator has collapsed: samples of one class vary only {variety:.0%} as "
            "much as real images do.",
        )
    # Real spacing is at most about 1, so the cheap bound is tested before any image is read.
    if apart < config.health.min_spacing and apart < config.health.min_spacing * real_spacing():
        return Report(
            scalars,
            alarm="The generator has collapsed to a handful of pictures: the outlines of its "
            f"samples lie only {apart / real_spacing():.0%} as far apart as those of real images.",
        )
    epochs = step * config.critic_steps * config.batch_size / model.task.facts["examples"]
    if accuracy > config.health.max_accuracy and epochs > _EPOCHS_TO_MEMORISE:
        return Report(
            scalars,
            alarm=f"The critic has memorised the data: after {epochs:.0f} passes it tells real "
            f"from generated {accuracy:.1%} of the time, which teaches the generator little. "
            "Augmentation (config.augment), configs/few_images.py or more images would help.",
        )
    return Report(scalars)


def _deviation_within_class(model: GanModel) -> float:
    """From pairs of samples that share a label, so that one image a class counts as collapse."""
    labels = np.linspace(0, model.task.classes, _PAIRS, endpoint=False).astype(int)
    images = model.generate(model.noise(range(2 * _PAIRS)), np.repeat(labels, 2))
    return float(np.sqrt(np.mean(np.square(images[::2] - images[1::2])) / 2))


@jax.jit
def _largest_spectral_norms(players: dict[str, Player]) -> dict[str, jax.Array]:
    """Of the stored kernels, before they are normalised."""
    largest = {}
    for name, player in players.items():
        kernels = traverse_util.flatten_dict(player.params)
        vectors = traverse_util.flatten_dict(player.stats.get(spectral.COLLECTION, {}))
        pairs = [
            (kernels[(*path[:-1], "kernel")], u)
            for path, u in vectors.items()
            if path[-1] == "u" and (*path[:-1], "kernel") in kernels
        ]
        if pairs:
            estimates = spectral.power_iterations(*zip(*pairs, strict=True))
            largest[name] = jnp.max(jnp.stack([sigma for sigma, _ in estimates]))
    return largest

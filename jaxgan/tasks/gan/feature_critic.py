"""A second critic, of light heads on a frozen pretrained network, which any GAN can add.

Its player holds the heads' parameters, the network's weights, so that a resume needs no download,
and the moments by which each feature is standardised.
"""

import dataclasses
import logging
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan import registry
from jaxgan.devices import Devices, Tree
from jaxgan.errors import UserError
from jaxgan.metrics import perceptual
from jaxgan.models.gan import spectral
from jaxgan.models.gan.heads import Heads
from jaxgan.models.vision import backbones, feature_maps
from jaxgan.pretrained.timm_weights import load_timm
from jaxgan.tasks import modules
from jaxgan.tasks.base import Metrics, Weights
from jaxgan.tasks.gan import energy, losses
from jaxgan.tasks.gan.augment import diffaugment
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.gan.objective import Labelled, LossAux, interleaved
from jaxgan.tasks.player import Player

_log = logging.getLogger(__name__)

Maps = list[jax.Array]

_AUGMENT_KINDS = ("colour", "translation")
_LEAST_RATE = 1e-3  # Of the moments, which start as a plain mean.
_VARIANCE_FLOOR = 0.1  # As a share of a map's mean variance, so that rare features stay small.


def weights_source(settings: ConfigDict) -> str:
    return settings.weights or registry.BACKBONE_WEIGHTS[settings.backbone]


def pretrained(settings: ConfigDict) -> Weights:
    try:
        weights = load_timm(settings.backbone, weights_source(settings))
    except UserError as error:
        raise UserError(f"{error}\nThe setting is config.heads.weights.") from error
    _log.info("The heads judge by %s (SHA-256 %s).", weights_source(settings), weights.sha256[:12])
    return {modules.FROZEN: feature_maps.used_variables(weights.variables)}


@dataclasses.dataclass(frozen=True)
class FeatureCritic:
    backbone: str
    heads: Heads
    devices: Devices

    def initial_variables(self, key: jax.Array, batch: Labelled) -> Weights:
        """The network's weights are zeros here, until `pretrained` replaces them."""
        shapes = feature_maps.used_variables(backbones.variable_shapes(self.backbone))
        frozen = jax.tree.map(jnp.zeros_like, shapes)
        maps = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._maps, frozen, batch.images, key))
        _, variables = modules.initialize(self.heads, key, maps, batch.labels)
        moments: dict[str, Any] = {"batches": jnp.float32(0)}
        for index, each in enumerate(maps):
            depth = each.shape[-1]
            moments |= {f"mean{index}": jnp.zeros(depth), f"square{index}": jnp.ones(depth)}
        return variables | {modules.FROZEN: frozen, "moments": moments}

    def heads_loss(
        self, player: Player, real: Labelled, fake: Labelled, key: jax.Array
    ) -> tuple[jax.Array, LossAux]:
        frozen = player.stats[modules.FROZEN]
        real_maps, fake_maps = (self._maps(frozen, each.images, key) for each in (real, fake))
        moments = _updated_moments(player.stats["moments"], real_maps)
        maps, labels = interleaved((real_maps, real.labels), (fake_maps, fake.labels))
        logits, stats = modules.apply_training(
            self.heads, _of_heads(player), key, _standardised(maps, moments), labels, batches=2
        )
        pairs = [each.reshape(-1, 2, each.shape[-1]).swapaxes(0, 1) for each in logits]
        loss = _mean_over_heads([losses.HINGE.critic(*each) for each in pairs])
        accuracy = _mean_over_heads([each[0].mean(-1) > each[1].mean(-1) for each in pairs])
        metrics = {"loss/heads": loss, "heads/accuracy": accuracy}
        return loss, LossAux(stats | {"moments": moments}, metrics)

    def generator_losses(
        self, player: Player, real: Labelled, fake: Labelled, key: jax.Array
    ) -> Metrics:
        """Given the key that `heads_loss` had, the compiler runs the network once for both."""
        real_maps, fake_maps = (
            _standardised(self._maps(player.stats[modules.FROZEN], x, key), player.stats["moments"])
            for x in (real.images, fake.images)
        )
        logits: Any = self.heads.apply(_of_heads(player), fake_maps, fake.labels)
        pairs = list(zip(real_maps, fake_maps, strict=True))
        energies = [energy.energy_distance(*each, fake.labels) for each in pairs]
        errors = [jnp.square(a - b).mean(dtype=jnp.float32) for a, b in pairs]
        return {
            "by_heads": -_mean_over_heads(logits),
            "energy": jnp.stack(energies).sum(),
            "features": jnp.stack(errors).sum(),
        }

    def _maps(self, frozen: Tree, images: jax.Array, key: jax.Array) -> Maps:
        # Rows that are compared place by place get the same augmentation: a group of each batch.
        groups = energy.in_groups(premultiplied(images))
        augment = jax.vmap(jax.vmap(_augmented, in_axes=(0, None)))
        images = jax.lax.collapse(augment(groups, jax.random.split(key, len(groups))), 0, 2)
        if images.shape[-1] == 4:
            images = images[..., :3] + 1 - images[..., 3:]  # On white.
        inputs = self.devices.shard_batch(perceptual.network_inputs(images, feature_maps.STRIDE))
        options = self.heads.options
        return feature_maps.feature_maps(self.backbone, frozen, inputs, options.dtype, options.form)


def _augmented(image: jax.Array, key: jax.Array) -> jax.Array:
    return diffaugment.augment(image[None], key, _AUGMENT_KINDS, jnp.float32(1))[0]


def _of_heads(player: Player) -> Weights:
    return {"params": player.params, spectral.COLLECTION: player.stats[spectral.COLLECTION]}


def _mean_over_heads(values: list[jax.Array]) -> jax.Array:
    return jnp.stack([each.mean() for each in values]).mean()


def _updated_moments(moments: Tree, real_maps: Maps) -> Tree:
    batches = moments["batches"] + 1
    rate = jnp.maximum(1 / batches, _LEAST_RATE)
    updated = {"batches": batches}
    for index, each in enumerate(real_maps):
        wide = each.astype(jnp.float32)
        for name, values in ((f"mean{index}", wide), (f"square{index}", jnp.square(wide))):
            updated[name] = moments[name] + rate * (values.mean(axis=(0, 1, 2)) - moments[name])
    return updated


def _standardised(maps: Maps, moments: Tree) -> Maps:
    def one(index: int, values: jax.Array) -> jax.Array:
        mean = moments[f"mean{index}"]
        variance = jnp.maximum(moments[f"square{index}"] - jnp.square(mean), 1e-8)
        scale = jax.lax.rsqrt(variance + _VARIANCE_FLOOR * variance.mean())
        return ((values - mean) * scale).astype(values.dtype)

    return [one(index, each) for index, each in enumerate(maps)]

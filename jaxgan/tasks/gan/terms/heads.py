"""A second critic, of light heads on a frozen pretrained network, which any GAN can add.

Its player holds the heads' parameters, the network's weights, so that a resume needs no download,
and the moments by which each feature is standardised.
"""

import dataclasses
import logging
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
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
from jaxgan.tasks.gan import losses
from jaxgan.tasks.gan.augment import diffaugment
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.gan.critic import interleaved
from jaxgan.tasks.gan.terms.term import Context, Term
from jaxgan.tasks.player import Player

_log = logging.getLogger(__name__)

Maps = list[jax.Array]

_AUGMENT_KINDS = ("colour", "translation")
_SQUARES = 32  # Along the chequered page behind transparent images.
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
    return {modules.FROZEN: feature_maps.used_variables(weights.variables, settings.maps)}


def require_same_network(held: Tree, settings: ConfigDict, source_before: str) -> None:
    """On a resume. The network is in the checkpoint, so its file may move but not change."""
    if not (now := settings.weights) or source_before.endswith(os.path.normpath(now)):
        return
    try:
        wanted = pretrained(settings)[modules.FROZEN]
    except UserError:
        _log.info("%s cannot be read, and is not needed: the checkpoint has the network.", now)
        return
    if not jax.tree.all(jax.tree.map(np.array_equal, wanted, held)):
        raise UserError(
            f"config.heads.weights ({now}) holds another network than the one on which this "
            "run's heads have learnt. Undo that, or choose another --workdir."
        )


@dataclasses.dataclass(frozen=True)
class FeatureCritic:
    backbone: str
    map_count: int  # How many of the network's maps are judged.
    heads: Heads
    devices: Devices

    def critic_term(self) -> Term:
        """The heads' own loss, which moves nothing but them."""
        return Term("heads", 1.0, self._heads_loss, "loss/heads", self._initial_variables)

    def generator_term(self, weight: float) -> Term:
        return Term("by_heads", weight, self._generator_loss, "loss/generator_by_heads")

    def maps(self, step: Context) -> list[Maps]:
        """The standardised features of the real images, and of the fakes."""
        moments = step.state["heads"].stats["moments"]
        return [_standardised(each, moments) for each in self._raw_maps(step)]

    def maps_of(self, step: Context, images: jax.Array) -> Maps:
        """The standardised features of other images, each augmented like the fake in its row."""
        stats = step.state["heads"].stats
        raw = self._maps(stats[modules.FROZEN], images, step.key_of("heads"))
        return _standardised(raw, stats["moments"])

    def _initial_variables(self, step: Context) -> Weights:
        """The network's weights are zeros here, until `pretrained` replaces them."""
        shapes = feature_maps.used_variables(
            backbones.variable_shapes(self.backbone), self.map_count
        )
        frozen = jax.tree.map(jnp.zeros_like, shapes)
        maps = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._maps, frozen, step.real, step.key))
        _, variables = modules.initialize(self.heads, step.key, maps, step.labels)
        moments: dict[str, Any] = {"batches": jnp.float32(0)}
        for index, each in enumerate(maps):
            width = each.shape[-1]
            moments |= {f"mean{index}": jnp.zeros(width), f"square{index}": jnp.ones(width)}
        return variables | {modules.FROZEN: frozen, "moments": moments}

    def _heads_loss(self, step: Context) -> tuple[jax.Array, Metrics, Tree]:
        player, (real, fake) = step.state["heads"], self._raw_maps(step)
        moments = _updated_moments(player.stats["moments"], real)
        maps, labels = interleaved((real, step.labels), (fake, step.pair.fake.condition))
        logits, stats, _ = modules.apply_training(
            self.heads, _of_heads(player), step.key, _standardised(maps, moments), labels, batches=2
        )
        pairs = [each.reshape(-1, 2, each.shape[-1]).swapaxes(0, 1) for each in logits]
        loss = _mean_over_heads([losses.HINGE.critic(*each) for each in pairs])
        accuracy = _mean_over_heads([each[0].mean(-1) > each[1].mean(-1) for each in pairs])
        return loss, {"heads/accuracy": accuracy}, stats | {"moments": moments}

    def _generator_loss(self, step: Context) -> jax.Array:
        variables, (_, fake) = _of_heads(step.state["heads"]), step.once(self.maps)
        logits: Any = self.heads.apply(variables, fake, step.pair.fake.condition)
        return -_mean_over_heads(logits)

    def _raw_maps(self, step: Context) -> list[Maps]:
        # With one key for both players, the compiler runs the network once in a joint update.
        frozen, key = step.state["heads"].stats[modules.FROZEN], step.key_of("heads")
        return [self._maps(frozen, images, key) for images in (step.real, step.fake)]

    def _maps(self, frozen: Tree, images: jax.Array, key: jax.Array) -> Maps:
        images = jax.vmap(_augmented)(premultiplied(images), jax.random.split(key, len(images)))
        inputs = self.devices.shard_batch(perceptual.network_inputs(images, feature_maps.STRIDE))
        options = self.heads.options
        return feature_maps.feature_maps(
            self.backbone, frozen, inputs, options.dtype, options.form, self.map_count
        )


def _augmented(image: jax.Array, key: jax.Array) -> jax.Array:
    image = diffaugment.augment(image[None], key, _AUGMENT_KINDS, jnp.float32(1))[0]
    if image.shape[-1] != 4:
        return image
    # On a plain page, a hole would look like paint, and be learnt as a cheap way to draw an edge.
    rows, columns = np.indices(image.shape[:2]) * _SQUARES // max(image.shape[:2])
    page = np.where((rows + columns) % 2, 1, -1)[..., None]
    return image[..., :3] + page * (1 - image[..., 3:])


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

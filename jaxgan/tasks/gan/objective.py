"""Each player's loss on one batch: augmentation, the critic's logits, and penalties."""

import dataclasses
import inspect
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.tasks import modules
from jaxgan.tasks.base import Metrics
from jaxgan.tasks.gan import history, losses
from jaxgan.tasks.gan.augment import augment
from jaxgan.tasks.player import Player


class Labelled(NamedTuple):
    images: jax.Array
    labels: jax.Array


class LossAux(NamedTuple):
    """What comes with a loss: the critic's statistics that changed, and numbers to log."""

    critic_stats: dict[str, Tree]
    metrics: Metrics


@dataclasses.dataclass(frozen=True)
class Objective:
    network: nn.Module
    loss: losses.Loss
    penalty: ConfigDict  # The weight of each penalty.
    lazy_interval: int  # The critic updates from one with R1 and R2 to the next.
    augment_kinds: tuple[str, ...]
    devices: Devices

    def critic_loss(
        self, critic: Player, real: Labelled, fake: Labelled, key: jax.Array, regularize: bool
    ) -> tuple[jax.Array, LossAux]:
        real_key, fake_key, mix_key = jax.random.split(key, 3)
        untouched = real.images
        real, fake = self._augment(critic, real, real_key), self._augment(critic, fake, fake_key)
        real_logits, fake_logits, stats = self._apply_to_both(critic, real, fake, fake_key)
        loss = self.loss.critic(real_logits, fake_logits).mean()
        metrics = history.observe(untouched, real_logits, fake_logits)
        weights = self.penalty

        def add(name: str, weight: float, penalty: jax.Array) -> jax.Array:
            metrics[f"penalty/{name}"] = penalty
            return weight * penalty

        def critic_for(labels: jax.Array, key: jax.Array) -> losses.CriticFn:
            return lambda images: self._apply_critic(critic, Labelled(images, labels), key)[0]

        if weights.gradient:
            share = jax.random.uniform(mix_key, (len(real.labels), 1, 1, 1))
            share = self.devices.shard_batch(share)
            mixed = share * real.images + (1 - share) * fake.images
            penalty = losses.gradient_penalty(critic_for(real.labels, mix_key), mixed)
            loss += add("gradient", weights.gradient, penalty)
        if weights.lecam:
            past = critic.stats["history"]
            anchors = past["real_logit"], past["fake_logit"]
            penalty = losses.lecam_penalty(real_logits, fake_logits, *anchors)
            loss += add("lecam", weights.lecam, penalty)
        metrics["loss/critic"] = loss
        for name, (images, labels), side_key in (("r1", real, real_key), ("r2", fake, fake_key)):
            if regularize and weights[name]:
                penalty = losses.zero_centered_penalty(critic_for(labels, side_key), images)
                # Lazy regularisation: the weight makes up for the updates without the penalty.
                loss += add(name, weights[name] * self.lazy_interval, penalty)
        return loss, LossAux(stats, metrics)

    def generator_loss(
        self, critic: Player, real: Labelled, fake: Labelled, key: jax.Array
    ) -> tuple[jax.Array, LossAux]:
        real_key, fake_key = jax.random.split(key)
        fake = self._augment(critic, fake, fake_key)
        if "batch_stats" in critic.stats:
            # Batch norm must see the mixture that the critic is trained on. Among fakes alone it
            # would take away whatever they have in common, such as being too dark.
            real = self._augment(critic, real, real_key)
            real_logits, fake_logits, stats = self._apply_to_both(critic, real, fake, fake_key)
        else:
            fake_logits, stats = self._apply_critic(critic, fake, fake_key)
            real_logits = jnp.zeros_like(fake_logits)
            if self.loss.paired:
                real = self._augment(critic, real, real_key)
                real_logits, _ = self._apply_critic(critic, real, real_key)
        loss = self.loss.generator(real_logits, fake_logits).mean()
        return loss, LossAux(stats, {"loss/generator": loss})

    def _augment(self, critic: Player, batch: Labelled, key: jax.Array) -> Labelled:
        strength = critic.stats["history"]["augment_strength"]
        images = augment(batch.images, key, self.augment_kinds, strength)
        return Labelled(self.devices.shard_batch(images), batch.labels)

    def _apply_critic(
        self, critic: Player, rows: Labelled, key: jax.Array, batches: int = 1
    ) -> tuple[jax.Array, dict[str, Tree]]:
        takes_batches = "batches" in inspect.signature(self.network.__call__).parameters
        options = {"batches": batches} if takes_batches else {}
        logits, stats = modules.apply_training(
            self.network, critic.variables, key, *rows, **options
        )
        return logits.astype(jnp.float32), stats

    def _apply_to_both(
        self, critic: Player, real: Labelled, fake: Labelled, key: jax.Array
    ) -> tuple[jax.Array, jax.Array, dict[str, Tree]]:
        # Interleaved, since joining them end to end would move rows between devices.
        both = jax.tree.map(
            lambda a, b: jnp.stack([a, b], axis=1).reshape(-1, *a.shape[1:]), real, fake
        )
        logits, stats = self._apply_critic(critic, both, key, batches=2)
        real_logits, fake_logits = logits.reshape(-1, 2).T
        return real_logits, fake_logits, stats

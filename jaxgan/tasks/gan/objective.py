"""Each player's loss on one batch: augmentation, the critic's logits, and penalties."""

import dataclasses
import functools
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
from jaxgan.tasks.gan.augment import ada, diffaugment
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.player import Player


class Labelled(NamedTuple):
    images: jax.Array
    labels: jax.Array


class LossAux(NamedTuple):
    """What comes with a loss: the critic's statistics that changed, and numbers to log."""

    critic_stats: dict[str, Tree]
    metrics: Metrics


def interleaved(real: Tree, fake: Tree) -> Tree:
    """One batch of both. Joining them end to end would move rows between devices."""
    return jax.tree.map(lambda a, b: jnp.stack([a, b], 1).reshape(-1, *a.shape[1:]), real, fake)


@dataclasses.dataclass(frozen=True)
class Objective:
    network: nn.Module
    loss: losses.Loss
    penalty: ConfigDict  # The weight of each penalty.
    # Multiplies R1 and R2. Under lazy regularisation it makes up for the updates without them.
    penalty_scale: float | jax.Array
    augment: ConfigDict
    devices: Devices

    def critic_loss(
        self, critic: Player, real: Labelled, fake: Labelled, key: jax.Array, regularize: bool
    ) -> tuple[jax.Array, LossAux]:
        real_key, fake_key, mix_key = jax.random.split(key, 3)
        untouched = real.images

        def judge(*images: jax.Array) -> tuple[tuple[jax.Array, ...], Tree]:
            seen_real = self._augment(critic, real._replace(images=images[0]), real_key)
            seen_fake = self._augment(critic, fake._replace(images=images[1]), fake_key)
            *logits, stats = self._apply_to_both(critic, seen_real, seen_fake, fake_key)
            return tuple(logits), (seen_real, seen_fake, stats)

        # Under ADA, R1 and R2 are on the images as they were before augmentation.
        slopes: dict[str, jax.Array] = {}
        if regularize and self.augment.pipeline == "ada":
            logits, (r1, r2), seen = losses.logits_and_slopes(judge, real.images, fake.images)
            slopes = {"r1": r1, "r2": r2}
        else:
            logits, seen = judge(real.images, fake.images)
        (real_logits, fake_logits), (real, fake, stats) = logits, seen
        loss = self.loss.critic(real_logits, fake_logits).mean()
        all_real, all_fake = map(self.devices.gather_by_sum, logits)
        metrics = history.observe(untouched, all_real, all_fake)
        if self.augment.pipeline == "ada":
            zero = (all_real.mean() + all_fake.mean()) / 2 if self.loss.relative else 0
            metrics["critic/real_sign"] = jnp.sign(all_real - zero).mean()
        weights = self.penalty

        def add(name: str, weight: float | jax.Array, penalty: jax.Array) -> jax.Array:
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
                if name not in slopes:
                    slopes[name] = losses.squared_gradient_norms(
                        critic_for(labels, side_key), images
                    )
                loss += add(name, weights[name] * self.penalty_scale, slopes[name].mean() / 2)
        return loss, LossAux(stats, metrics)

    def penalty_loss(
        self, critic: Player, real: Labelled, fake: Labelled, key: jax.Array
    ) -> tuple[jax.Array, LossAux]:
        """R1 and R2 alone, on the images as they were before augmentation."""

        def judge(labels: jax.Array, key: jax.Array, images: jax.Array) -> tuple[jax.Array, Tree]:
            seen = self._augment(critic, Labelled(images, labels), key)
            return self._apply_critic(critic, seen, key)

        loss, metrics = jnp.float32(0), {}
        real_key, fake_key = jax.random.split(key)
        for name, rows, side_key in (("r1", real, real_key), ("r2", fake, fake_key)):
            if self.penalty[name]:
                side = functools.partial(judge, rows.labels, side_key)
                logits, (slopes,), _ = losses.logits_and_slopes(side, rows.images)
                metrics[f"penalty/{name}"] = slopes.mean() / 2
                loss += self.penalty[name] * self.penalty_scale * metrics[f"penalty/{name}"]
                if name == "r1" and self.augment.pipeline == "ada" and not self.loss.relative:
                    metrics["critic/real_sign"] = jnp.sign(logits).mean()
        return loss, LossAux({}, metrics)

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
        images, kinds = premultiplied(batch.images), self.augment.kinds
        if self.augment.pipeline == "ada":
            images = ada.augment(images, key, kinds, strength, self.augment.colour_share)
        else:
            images = diffaugment.augment(images, key, kinds, strength)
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
        logits, stats = self._apply_critic(critic, interleaved(real, fake), key, batches=2)
        real_logits, fake_logits = logits.reshape(-1, 2).T
        return real_logits, fake_logits, stats

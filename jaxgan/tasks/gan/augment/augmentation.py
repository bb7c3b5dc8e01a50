"""An augmentation, with its strength and the controller that may move it (Karras et al., 2020)."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan.tasks.base import Metrics, State
from jaxgan.tasks.gan.augment import ada, diffaugment
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.player import Player

Stats = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True)
class Augmentation(abc.ABC):
    """Its state is the player `name`."""

    settings: ConfigDict  # config.augment
    batch_size: int
    step: Any
    strength: Any  # At this step, unless there is a target to steer by.
    name: str = "augment"
    # Where its paper takes R1 and R2: at the "images" as they were, or at the "augmented" ones.
    gradients_at: ClassVar[str]

    def init(self) -> Player:
        return Player({}, {"strength": jnp.float32(self.settings.strength)})

    def __call__(self, state: State, images: jax.Array, key: jax.Array) -> jax.Array:
        strength = state[self.name].stats["strength"] if self.settings.target else self.strength
        return self._apply(premultiplied(images), key, jnp.float32(strength))

    def adapt(self, state: State, seen: Metrics) -> tuple[State, Metrics]:
        """After an update of the critic. One that wins too easily is learning images by heart."""
        own, fixed = state[self.name], {"strength": jnp.float32(self.strength)}
        own = own.with_stats(self._steer(own.stats, seen) if self.settings.target else fixed)
        metrics = {f"{self.name}/strength": own.stats["strength"]} if self.settings.kinds else {}
        return state | {self.name: own}, metrics

    @abc.abstractmethod
    def _apply(self, images: jax.Array, key: jax.Array, strength: jax.Array) -> jax.Array: ...

    @abc.abstractmethod
    def _steer(self, stats: Stats, seen: Metrics) -> Stats: ...

    def _change(self, measured: jax.Array) -> jax.Array:
        """How far one batch moves the strength."""
        pace = self.batch_size / self.settings.ramp_images
        return pace * jnp.sign(measured - self.settings.target)


class DiffAugment(Augmentation):
    """Its strength follows the critic's accuracy."""

    gradients_at = "augmented"

    def _apply(self, images: jax.Array, key: jax.Array, strength: jax.Array) -> jax.Array:
        return diffaugment.augment(images, key, self.settings.kinds, strength)

    def _steer(self, stats: Stats, seen: Metrics) -> Stats:
        return {"strength": jnp.clip(stats["strength"] + self._change(seen["accuracy"]), 0, 1)}


class Ada(Augmentation):
    """Every fourth step, its strength follows the mean sign of the real images' logits."""

    gradients_at = "images"
    INTERVAL = 4

    def init(self) -> Player:
        zero = jnp.float32(0)
        return super().init().with_stats({"real_signs": zero, "sign_batches": zero})

    def _apply(self, images: jax.Array, key: jax.Array, strength: jax.Array) -> jax.Array:
        return ada.augment(images, key, self.settings.kinds, strength, self.settings.colour_share)

    def _steer(self, stats: Stats, seen: Metrics) -> Stats:
        signs, batches = stats["real_signs"] + seen["real_sign"], stats["sign_batches"] + 1
        due = self.step % self.INTERVAL == 0
        change = jnp.where(due, self.INTERVAL * self._change(signs / batches), 0)
        return {
            "strength": jnp.maximum(stats["strength"] + change, 0),
            "real_signs": jnp.where(due, 0, signs),
            "sign_batches": jnp.where(due, 0, batches),
        }


PIPELINES: dict[str, type[Augmentation]] = {"diffaugment": DiffAugment, "ada": Ada}

"""The critic's and the generator's updates."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.experimental.layout import Layout, with_layout_constraint
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.tasks import modules, schedules
from jaxgan.tasks.base import Batch, Metrics, Rates, State
from jaxgan.tasks.gan import history
from jaxgan.tasks.gan.augment import mirror
from jaxgan.tasks.gan.ema import update_ema
from jaxgan.tasks.gan.networks import build_optimizer
from jaxgan.tasks.gan.objective import Labelled, LossAux, Objective
from jaxgan.tasks.player import Player

Stats = dict[str, Tree]


@dataclasses.dataclass(frozen=True)
class GanUpdates:
    generator: nn.Module
    objective: Objective
    devices: Devices
    z_dim: int
    classes: int
    pairs_labels: bool  # Whether a fake has the label of the real image in its row.
    augment: ConfigDict
    optimizer: ConfigDict
    rates: Rates  # Each player's peak.
    steps: int
    critic_steps: int
    batch_size: int
    accumulate: int
    ema_decay: float

    def critic_update(
        self, state: State, batch: Batch, key: jax.Array, regularize: bool = False
    ) -> tuple[State, Metrics]:
        def on_microbatch(batch: Batch, key: jax.Array) -> tuple[Tree, LossAux, Stats]:
            real, z, labels, key = self.sample_inputs(batch, key)
            images, stats = self._generate(state["generator"], z, labels, key)
            fake = Labelled(images, labels)
            return *self._critic_gradients(state["critic"], real, fake, key, regularize), stats

        gradients, aux, generator_stats = self._accumulate(on_microbatch, batch, key)
        critic, metrics = self._train_critic(state["critic"], gradients, aux)
        generator = _with_stats(state["generator"], generator_stats)
        return state | {"critic": critic, "generator": generator}, metrics

    def generator_update(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        def on_microbatch(batch: Batch, key: jax.Array) -> tuple[Tree, LossAux, Stats]:
            real, z, labels, key = self.sample_inputs(batch, key)
            fake, pull_back, stats = self._generate_with_vjp(state["generator"], z, labels, key)
            return *self._generator_gradients(state["critic"], real, fake, key, pull_back), stats

        return self._train_generator(state, *self._accumulate(on_microbatch, batch, key))

    def joint_update(
        self, state: State, batch: Batch, key: jax.Array, regularize: bool = False
    ) -> tuple[State, Metrics]:
        """A critic update and then a generator update, on the same fakes."""
        real, z, labels, key = self.sample_inputs(batch, key)
        critic_key, generator_key = jax.random.split(key)
        fake, pull_back, stats = self._generate_with_vjp(state["generator"], z, labels, key)
        found = self._critic_gradients(state["critic"], real, fake, critic_key, regularize)
        critic, critic_metrics = self._train_critic(state["critic"], *found)
        found = self._generator_gradients(critic, real, fake, generator_key, pull_back)
        state, metrics = self._train_generator(state | {"critic": critic}, *found, stats)
        return state, critic_metrics | metrics

    def sample_inputs(
        self, batch: Batch, key: jax.Array
    ) -> tuple[Labelled, jax.Array, jax.Array, jax.Array]:
        """The real images as floats, noise and labels for as many fakes, and a fresh key."""
        z_key, label_key, mirror_key, key = jax.random.split(key, 4)
        rows, classes = len(batch["label"]), self.classes
        images = mirror(batch["image"], mirror_key) if self.augment.flip else batch["image"]
        real_labels = batch["label"] if classes > 1 else jnp.zeros_like(batch["label"])
        real = Labelled(images * (2 / 255) - 1, real_labels)
        z = jax.random.normal(z_key, (rows, self.z_dim))
        labels = jax.random.randint(label_key, (rows,), 0, classes)
        labels = real.labels if self.pairs_labels else labels
        real, z, labels = self.devices.shard_batch((real, z, labels))
        return real, z, labels, key

    def _generate(
        self, player: Player, z: jax.Array, labels: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, Stats]:
        images, stats = modules.apply_training(self.generator, player.variables, key, z, labels)
        return images.astype(jnp.float32), stats

    def _generate_with_vjp(
        self, player: Player, z: jax.Array, labels: jax.Array, key: jax.Array
    ) -> tuple[Labelled, Callable, Stats]:
        images, pull_back, stats = jax.vjp(
            lambda params: self._generate(player.replace(params=params), z, labels, key),
            player.params,
            has_aux=True,
        )
        return Labelled(images, labels), pull_back, stats

    def _critic_gradients(
        self, critic: Player, real: Labelled, fake: Labelled, key: jax.Array, regularize: bool
    ) -> tuple[Tree, LossAux]:
        def loss(params: Tree) -> tuple[jax.Array, LossAux]:
            player = critic.replace(params=params)
            return self.objective.critic_loss(player, real, fake, key, regularize)

        return jax.grad(loss, has_aux=True)(critic.params)

    def _generator_gradients(
        self, critic: Player, real: Labelled, fake: Labelled, key: jax.Array, pull_back: Callable
    ) -> tuple[Tree, LossAux]:
        def loss(images: jax.Array) -> tuple[jax.Array, LossAux]:
            return self.objective.generator_loss(critic, real, Labelled(images, fake.labels), key)

        image_gradients, aux = jax.grad(loss, has_aux=True)(fake.images)
        return pull_back(image_gradients)[0], aux

    def _train_critic(
        self, critic: Player, gradients: Tree, aux: LossAux
    ) -> tuple[Player, Metrics]:
        past = history.advance(critic.stats["history"], aux.metrics, self.augment, self.batch_size)
        critic = _with_stats(critic, aux.critic_stats | {"history": past})
        critic, progress = self._optimize("critic", critic, gradients, self.critic_steps)
        if limit := self.objective.penalty.clip:
            clipped = jax.tree.map(lambda p: p.clip(-limit, limit), critic.params)
            critic = critic.replace(params=clipped)
        metrics = aux.metrics | progress
        if self.augment.kinds:
            metrics["augment/strength"] = past["augment_strength"]
        return critic, metrics

    def _train_generator(
        self, state: State, gradients: Tree, aux: LossAux, stats: Stats
    ) -> tuple[State, Metrics]:
        generator = _with_stats(state["generator"], stats)
        generator, progress = self._optimize("generator", generator, gradients, 1)
        state = {
            "generator": generator,
            "critic": _with_stats(state["critic"], aux.critic_stats),
            "average": update_ema(state["average"], generator, self.ema_decay),
        }
        return state, aux.metrics | progress

    def _optimize(
        self, name: str, player: Player, gradients: Tree, updates_per_step: int
    ) -> tuple[Player, Metrics]:
        # The optimiser gets a plain number, so that its state is the same under any schedule.
        schedule = schedules.rate_schedule(self.optimizer, self.steps, self.rates[name])
        rate = jnp.asarray(schedule(player.update_count // updates_per_step))
        gradients = jax.tree.map(_in_stored_layout, self.devices.constrain_replicated(gradients))
        player = player.apply_gradients(gradients, build_optimizer(self.optimizer, rate))
        return player, {
            f"updates/{name}": player.update_count,
            f"gradient_norm/{name}": optax.tree.norm(gradients),
            f"learning_rate/{name}": rate,
        }

    def _accumulate(
        self, function: Callable[[Batch, jax.Array], Tree], batch: Batch, key: jax.Array
    ) -> Tree:
        """Gradient accumulation: the mean of `function` over equal parts of the batch."""
        count = self.accumulate
        if count == 1:
            return function(batch, key)
        # Each part takes every count-th row, so that no row changes device.
        parts = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)
        keys = jax.random.split(key, count)

        def add_share(total: jax.Array, part: jax.Array) -> jax.Array:
            # A module's own counters are whole numbers, and the same in every part.
            return total + (1 / count) * part if jnp.issubdtype(part.dtype, jnp.floating) else part

        def add(total: Tree, inputs: tuple[Batch, jax.Array]) -> tuple[Tree, None]:
            return jax.tree.map(add_share, total, function(*inputs)), None

        shapes = jax.eval_shape(function, jax.tree.map(lambda x: x[0], parts), key)
        return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), (parts, keys))[0]


def _in_stored_layout(gradient: jax.Array) -> jax.Array:
    """Keeps the TPU compiler from transposing the optimiser's state to suit a gradient, and back.

    Thinner kernels are stored in another order, and are slow to compute in this one.
    """
    if gradient.ndim == 4 and gradient.shape[2] % 128 == gradient.shape[3] % 128 == 0:
        return with_layout_constraint(gradient, Layout((0, 1, 2, 3)))
    return gradient


def _with_stats(player: Player, changed: Stats) -> Player:
    return player.replace(stats=player.stats | changed)

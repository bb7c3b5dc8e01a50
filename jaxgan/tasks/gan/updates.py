"""The critic's and the generator's updates."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.tasks import modules, schedules
from jaxgan.tasks.base import Batch, Metrics, Rates, State
from jaxgan.tasks.gan import burn_in, ema, encoder, history, path_length
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.gan.augment.diffaugment import mirror
from jaxgan.tasks.gan.feature_critic import FeatureCritic
from jaxgan.tasks.gan.gradients import accumulate, gradients_of, in_stored_layout
from jaxgan.tasks.gan.networks import build_optimizer
from jaxgan.tasks.gan.objective import Labelled, LossAux, Objective
from jaxgan.tasks.player import Player

Stats = dict[str, Tree]


@dataclasses.dataclass(frozen=True)
class GanUpdates:
    """The updates of one step. Each is a pure function of the state, a batch and a key."""

    generator: nn.Module
    objective: Objective
    devices: Devices
    config: ConfigDict
    image_shape: tuple[int, int, int]
    classes: int
    pairs_labels: bool  # Whether a fake has the label of the real image in its row.
    rates: Rates  # Each player's peak.
    step: jax.Array | int = 1
    feature_critic: FeatureCritic | None = None

    def critic_update(
        self, state: State, batch: Batch, key: jax.Array, regularize: bool = False
    ) -> tuple[State, Metrics]:
        state = self._with_fitted_encoder(state, batch, key)
        critic = self._at_scheduled_strength(state["critic"])

        def on_microbatch(batch: Batch, key: jax.Array) -> Tree:
            real, z, labels, key = self._paired_inputs(state, batch, key)
            images, stats = self._generate(state["generator"], z, labels, key)
            fake = Labelled(images, labels)
            found = self._critic_gradients(critic, real, fake, key, regularize)
            return found, self._heads_gradients(state, real, fake, key), stats

        found, of_heads, stats = accumulate(on_microbatch, batch, key, self.config.accumulate)
        critic, metrics = self._train_critic(critic, *found)
        state, heads_metrics = self._train_heads(state, of_heads)
        generator = _with_stats(state["generator"], stats)
        return state | {"critic": critic, "generator": generator}, metrics | heads_metrics

    def generator_update(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        def on_microbatch(batch: Batch, key: jax.Array) -> tuple[Tree, LossAux, Stats]:
            real, z, labels, key = self._paired_inputs(state, batch, key)
            fake, pull_back, stats = self._generate_with_vjp(state["generator"], z, labels, key)
            return *self._generator_gradients(state, real, fake, key, pull_back), stats

        return self._train_generator(
            state, *accumulate(on_microbatch, batch, key, self.config.accumulate)
        )

    def joint_update(
        self, state: State, batch: Batch, key: jax.Array, regularize: bool = False
    ) -> tuple[State, Metrics]:
        """A critic update and then a generator update, on the same fakes."""
        state = self._with_fitted_encoder(state, batch, key)
        real, z, labels, key = self._paired_inputs(state, batch, key)
        critic_key, generator_key = jax.random.split(key)
        fake, pull_back, stats = self._generate_with_vjp(state["generator"], z, labels, key)
        critic = self._at_scheduled_strength(state["critic"])
        found = self._critic_gradients(critic, real, fake, critic_key, regularize)
        critic, critic_metrics = self._train_critic(critic, *found)
        of_heads = self._heads_gradients(state, real, fake, generator_key)
        state, heads_metrics = self._train_heads(state | {"critic": critic}, of_heads)
        found = self._generator_gradients(state, real, fake, generator_key, pull_back)
        state, metrics = self._train_generator(state, *found, stats)
        return state, critic_metrics | heads_metrics | metrics

    def penalty_update(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        """An update of the critic by R1 and R2 alone."""
        critic = state["critic"]

        def on_microbatch(batch: Batch, key: jax.Array) -> tuple[Tree, LossAux]:
            real, z, labels, key = self.sample_inputs(batch, key)
            # Without R2, nothing reads the fakes, and the compiler drops them.
            fake = Labelled(self._generate(state["generator"], z, labels, key)[0], labels)
            loss = self._scaled_objective.penalty_loss
            return gradients_of(lambda critic: loss(critic, real, fake, key), critic)

        gradients, aux = accumulate(on_microbatch, batch, key, self.config.accumulate)
        if (sign := aux.metrics.pop("critic/real_sign", None)) is not None:
            critic = _with_history(critic, history.count_signs(critic.stats["history"], sign))
        critic, _ = self._optimize("critic", critic, gradients)
        return state | {"critic": critic}, aux.metrics | {"updates/critic": critic.update_count}

    def path_update(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        """An update of the generator by the path penalty alone, on half a batch."""
        generator, past = state["generator"], state["critic"].stats["history"]
        weight = self.config.penalty.path * self.config.penalty.path_every

        def on_microbatch(batch: Batch, key: jax.Array) -> Tree:
            _, z, labels, key = self.sample_inputs(batch, key)
            noise_key, key = jax.random.split(key)
            noise = jax.random.normal(noise_key, (len(z[::2]), *self.image_shape))
            *inputs, noise = self.devices.shard_batch((z[::2], labels[::2], noise))

            def loss(player: Player) -> tuple[jax.Array, Tree]:
                found = path_length.penalty(
                    self.generator, player.variables, inputs, noise, key, past["path_length"]
                )
                return weight * found[0], found

            return gradients_of(loss, generator)

        gradients, (penalty, usual, stats) = accumulate(
            on_microbatch, batch, key, self.config.accumulate
        )
        generator, _ = self._optimize("generator", _with_stats(generator, stats), gradients)
        critic = _with_history(state["critic"], past | {"path_length": usual})
        metrics = {"penalty/path": penalty, "generator/path_length": usual}
        metrics["updates/generator"] = generator.update_count
        return state | {"generator": generator, "critic": critic}, metrics

    def average_update(self, state: State, *_: object) -> tuple[State, Metrics]:
        """Moves the EMA. It is part of the generator's update, unless a path penalty follows."""
        settings, generator = self.config.average, state["generator"]
        if settings.half_life:
            images = self._images_seen, self.config.batch_size * self.config.critic_steps
            rate = ema.rate_by_half_life(self._scheduled.half_life, settings.ramp, *images)
        else:
            rate = ema.rate_by_decay(settings.decay, generator.update_count)
        average = ema.update_ema(state["average"], generator, rate)
        return state | {"average": average}, {"average/rate": rate} if settings.half_life else {}

    def sample_inputs(
        self, batch: Batch, key: jax.Array
    ) -> tuple[Labelled, jax.Array, jax.Array, jax.Array]:
        """The real images as floats, noise and labels for as many fakes, and a fresh key."""
        z_key, label_key, mirror_key, key = jax.random.split(key, 4)
        rows, classes = len(batch["label"]), self.classes
        images = mirror(batch["image"], mirror_key) if self.config.augment.flip else batch["image"]
        real_labels = batch["label"] if classes > 1 else jnp.zeros_like(batch["label"])
        real = Labelled(images * (2 / 255) - 1, real_labels)
        z = jax.random.normal(z_key, (rows, self.config.model.z_dim))
        labels = jax.random.randint(label_key, (rows,), 0, classes)
        labels = real.labels if self.pairs_labels else labels
        real, z, labels = self.devices.shard_batch((real, z, labels))
        return real, z, labels, key

    def _paired_inputs(
        self, state: State, batch: Batch, key: jax.Array
    ) -> tuple[Labelled, jax.Array, jax.Array, jax.Array]:
        """`sample_inputs`, but under a reconstruction loss each z encodes the image in its row."""
        real, z, labels, key = self.sample_inputs(batch, key)
        if "encoder" in state:
            z = encoder.encode(state["encoder"], real, z, self.config.reconstruction.noise)
        return real, z, labels, key

    def _with_fitted_encoder(self, state: State, batch: Batch, key: jax.Array) -> State:
        if "encoder" not in state:
            return state
        return state | {"encoder": encoder.fit(state["encoder"], self.sample_inputs(batch, key)[0])}

    @property
    def _images_seen(self) -> jax.Array:
        """The real images that the critic was shown before this step."""
        return jnp.float32(self.step - 1) * (self.config.batch_size * self.config.critic_steps)

    @property
    def _scheduled(self) -> burn_in.Scheduled:
        return burn_in.scheduled(self.config, self._images_seen)

    @property
    def _scaled_objective(self) -> Objective:
        scale = self.objective.penalty_scale * self._scheduled.penalty_factor
        return dataclasses.replace(self.objective, penalty_scale=scale)

    def _at_scheduled_strength(self, critic: Player) -> Player:
        if self.config.augment.target or not self.config.burn_in.images:
            return critic
        strength = {"augment_strength": self._scheduled.strength}
        return _with_history(critic, critic.stats["history"] | strength)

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
        loss = self._scaled_objective.critic_loss
        return gradients_of(lambda critic: loss(critic, real, fake, key, regularize), critic)

    def _generator_gradients(
        self, state: State, real: Labelled, fake: Labelled, key: jax.Array, pull_back: Callable
    ) -> tuple[Tree, LossAux]:
        def loss(images: jax.Array) -> tuple[jax.Array, LossAux]:
            judged = Labelled(images, fake.labels)
            total, aux = self.objective.generator_loss(state["critic"], real, judged, key)
            for name, (weight, term) in self._further_terms(state, real, judged, key).items():
                total += weight * term
                aux.metrics[f"loss/generator_{name}"] = term
            return total, aux

        image_gradients, aux = jax.grad(loss, has_aux=True)(fake.images)
        return pull_back(image_gradients)[0], aux

    def _further_terms(
        self, state: State, real: Labelled, fake: Labelled, key: jax.Array
    ) -> dict[str, tuple[float, jax.Array]]:
        """What the heads and reconstruction add to the generator's loss, each with its weight."""
        heads, reconstruction = self.config.heads, self.config.reconstruction
        weights = {"by_heads": heads.weight, "energy": heads.energy, **reconstruction}
        terms = {"pixels": jnp.abs(premultiplied(fake.images) - premultiplied(real.images)).mean()}
        if self.feature_critic:
            terms |= self.feature_critic.generator_losses(state["heads"], real, fake, key)
        return {name: (weights[name], term) for name, term in terms.items() if weights[name]}

    def _heads_gradients(
        self, state: State, real: Labelled, fake: Labelled, key: jax.Array
    ) -> tuple[Tree, LossAux] | None:
        if not (judge := self.feature_critic):
            return None
        return gradients_of(lambda heads: judge.heads_loss(heads, real, fake, key), state["heads"])

    def _train_heads(
        self, state: State, found: tuple[Tree, LossAux] | None
    ) -> tuple[State, Metrics]:
        if not found:
            return state, {}
        gradients, aux = found
        heads = _with_stats(state["heads"], aux.critic_stats)
        heads, progress = self._optimize("heads", heads, gradients)
        return state | {"heads": heads}, aux.metrics | progress

    def _train_critic(
        self, critic: Player, gradients: Tree, aux: LossAux
    ) -> tuple[Player, Metrics]:
        augment, rows = self.config.augment, self.config.batch_size
        past = history.advance(critic.stats["history"], aux.metrics, augment, rows)
        if augment.pipeline == "ada" and augment.target:
            past = history.count_signs(past, aux.metrics["critic/real_sign"])
            past = history.steer(past, self.step, augment, rows)
        critic = _with_stats(critic, aux.critic_stats | {"history": past})
        critic, progress = self._optimize("critic", critic, gradients)
        if limit := self.objective.penalty.clip:
            clipped = jax.tree.map(lambda p: p.clip(-limit, limit), critic.params)
            critic = critic.replace(params=clipped)
        metrics = aux.metrics | progress
        if self.config.burn_in.images:
            metrics["penalty/scale"] = self._scheduled.penalty_factor
        if augment.kinds:
            metrics["augment/strength"] = past["augment_strength"]
        return critic, metrics

    def _train_generator(
        self, state: State, gradients: Tree, aux: LossAux, stats: Stats
    ) -> tuple[State, Metrics]:
        generator = _with_stats(state["generator"], stats)
        generator, progress = self._optimize("generator", generator, gradients)
        critic = _with_stats(state["critic"], aux.critic_stats)
        state, metrics = state | {"generator": generator, "critic": critic}, aux.metrics | progress
        if self.config.penalty.path:
            return state, metrics
        state, averaging = self.average_update(state)
        return state, metrics | averaging

    def _optimize(self, name: str, player: Player, gradients: Tree) -> tuple[Player, Metrics]:
        config, scheduled = self.config, self._scheduled
        of_critic = config.penalty.every * config.critic_steps
        every = of_critic if name == "critic" else config.penalty.path_every
        share = every / (every + 1) if config.penalty.separate and name != "heads" else 1.0
        # The optimiser gets a plain number, so that its state is the same under any schedule.
        schedule = schedules.rate_schedule(config.optimizer, config.steps, self.rates[name])
        rate = jnp.asarray(schedule(self.step - 1)) * (share * scheduled.rate_factor)
        optimizer = build_optimizer(config.optimizer, rate, scheduled.beta2, share)
        gradients = jax.tree.map(in_stored_layout, self.devices.constrain_replicated(gradients))
        player = player.apply_gradients(gradients, optimizer)
        return player, {
            f"updates/{name}": player.update_count,
            f"gradient_norm/{name}": optax.tree.norm(gradients),
            f"learning_rate/{name}": rate,
        }


def _with_stats(player: Player, changed: Stats) -> Player:
    return player.replace(stats=player.stats | changed)


def _with_history(critic: Player, past: history.History) -> Player:
    return _with_stats(critic, {"history": past})

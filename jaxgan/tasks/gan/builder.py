"""From a config to a GAN's `Step` and its first state. The parts get values, and not the config."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.models.gan.styles import Styles
from jaxgan.registry import TERMS
from jaxgan.tasks import modules, schedules
from jaxgan.tasks.base import Rates, State, Weights
from jaxgan.tasks.gan import burn_in, ema, encoder, losses, networks, optimizer
from jaxgan.tasks.gan.augment.augmentation import PIPELINES, Augmentation
from jaxgan.tasks.gan.critic import HISTORY, Critic, first_history
from jaxgan.tasks.gan.fakes import Examples, FromNoise, Pair
from jaxgan.tasks.gan.step import Step
from jaxgan.tasks.gan.terms import (
    energy,
    gradient_penalty,
    lecam,
    path_length,
    r1,
    reconstruction,
    registered,
)
from jaxgan.tasks.gan.terms.heads import FeatureCritic
from jaxgan.tasks.gan.terms.term import Context, Term
from jaxgan.tasks.player import Player


class Builder:
    """Each update builds its `Step` as it is traced, since rates follow the step's number."""

    def __init__(self, spec: modules.Spec, devices: Devices) -> None:
        self.config = config = spec.config
        self.spec, self.devices = spec, devices
        self.generator, self.critic = self._networks()
        if config.penalty.path and not isinstance(self.generator, Styles):
            raise UserError(
                "The path penalty needs a generator with styles, and this one has none. Add "
                "--config.penalty.path=0."
            )
        self.loss = losses.checked(config.loss, config.batch_size)
        self.heads = FeatureCritic(
            config.heads.backbone, config.heads.maps, networks.build_heads(spec), devices
        )
        self.fakes = self._fakes()

    @property
    def reconstructs(self) -> bool:
        return bool(self.config.reconstruction.pixels or self.config.reconstruction.features)

    def rates(self) -> Rates:
        settings, heads = self.config.optimizer, self.config.heads
        rates = {"generator": settings.generator_lr, "critic": settings.critic_lr}
        return rates | {"heads": heads.lr} if heads.backbone else rates

    def step(self, number: Any = 1, rates: Rates | None = None, lazy: str = "") -> Step:
        """`lazy` names the player, if any, whose lazy penalties are due in this update."""
        config, penalty = self.config, self.config.penalty
        per_step = config.batch_size * config.critic_steps
        images_seen = jnp.float32(number - 1) * per_step
        now = burn_in.scheduled(config, images_seen)
        augmentation = self.augmentation(number, now.strength)
        critic = Critic(self.critic, augmentation, self.devices, self.loss.relative)
        terms = {player: self._terms(player) for player in ("critic", "generator")}
        if lazy == "critic":
            at = "images" if penalty.separate else augmentation.gradients_at
            critic = dataclasses.replace(critic, gradients_at=at)
            terms[lazy] = ([] if penalty.separate else terms[lazy]) + self._r1(now.penalty_factor)
        elif lazy:
            terms[lazy] = self._path()
        average = ema.Average(config.average.decay)
        if config.average.half_life:
            rate = ema.rate_by_half_life(now.half_life, config.average.ramp, images_seen, per_step)
            average = dataclasses.replace(average, rate=rate)
        rules = self._rules(number, rates or self.rates(), now)
        descent = optimizer.Optimizer(
            rules, self.devices, config.accumulate, config.shard_parameters
        )
        return Step(
            self.fakes, critic, self.loss, descent, average, terms["critic"], terms["generator"]
        )

    def augmentation(self, number: Any = 1, strength: Any = 0.0) -> Augmentation:
        settings = self.config.augment
        return PIPELINES[settings.pipeline](settings, self.config.batch_size, number, strength)

    def init_state(self, key: jax.Array) -> State:
        generator_key, critic_key = jax.random.split(key)
        generator, pair, others = self._first_fakes(generator_key)
        pair = pair._replace(key=critic_key)
        _, critic = modules.initialize(self.critic, critic_key, *pair.fake, False)
        adam = optimizer.transformation(self.config.optimizer, 0.0)  # Its state holds no rate.
        state = others | {
            "generator": Player.create(generator, adam),
            "critic": Player.create(critic | {HISTORY: first_history()}, adam),
            "average": Player.create(generator),
            "augment": self.augmentation().init(),
        }
        judge = Critic(self.critic, self.augmentation(), self.devices)
        for term in [*self._terms("critic"), *self._terms("generator"), *self._path()]:
            context = Context(state, pair, judge, name=term.name)
            if term.init and (variables := term.init(context)):
                state[term.name] = Player.create(variables, adam)
        return state

    def _networks(self) -> tuple[nn.Module, nn.Module]:
        """A subclass whose fakes are not made from noise replaces this and the next three."""
        return networks.build_networks(self.config.model.blocks, self.spec)

    def _fakes(self) -> Any:
        config = self.config
        # If any of these is in use, a fake needs the label of the real image in its row.
        comparing = [self.loss.paired, self.reconstructs, config.penalty.gradient]
        comparing += [config.heads.backbone and config.heads.energy, *config.terms.values()]
        return FromNoise(
            self.generator,
            self.devices,
            config.model.z_dim,
            self.spec.classes,
            config.augment.flip,
            config.pair_labels or any(comparing),
            config.reconstruction.noise,
        )

    def _first_fakes(self, key: jax.Array) -> tuple[Weights, Pair, State]:
        """The generator's first variables, a pair to initialise with, and any other players."""
        config, others = self.config, {}
        rows = max(config.batch_size // config.accumulate, 1)
        z, labels = jnp.zeros((rows, config.model.z_dim)), jnp.zeros(rows, jnp.int32)
        images, generator = modules.initialize(self.generator, key, z, labels, False)
        if self.reconstructs:
            sizes = self.spec.shape[2], self.spec.classes, config.model.z_dim
            variables = encoder.initial_variables(jax.random.fold_in(key, 1), *sizes)
            others["encoder"] = Player.create(variables)
        fake = Examples(images.astype(jnp.float32), labels)
        return generator, Pair(fake, fake, key), others

    def _terms_on_features(self) -> list[Term]:
        """The generator's, beside those that every GAN with heads has."""
        return [energy.term(self.config.heads.energy, self.heads)]

    def _terms(self, player: str) -> list[Term]:
        """The terms that are in each of the player's updates. One of weight zero is left out."""
        config, heads = self.config, self.heads
        terms = [registered.SOWN[player]]
        if player == "critic":
            terms += [gradient_penalty.term(config.penalty.gradient)]
            terms += [lecam.term(config.penalty.lecam)]
            terms += [heads.critic_term()] if heads.backbone else []
        else:
            terms += [reconstruction.pixels(config.reconstruction.pixels)]
            if heads.backbone:
                terms += [heads.generator_term(config.heads.weight)]
                terms += self._terms_on_features()
                terms += [reconstruction.features(config.reconstruction.features, heads)]
        terms += [
            registered.term(name, weight)
            for name, weight in config.terms.items()
            if TERMS[name].player == player
        ]
        return [term for term in terms if term.weight]

    def _r1(self, factor: Any) -> list[Term]:
        """A lazy penalty's weight makes up for the updates without it."""
        config, penalty = self.config, self.config.penalty
        scale = penalty.every * config.critic_steps * factor
        metrics = {"penalty/scale": factor} if config.burn_in.images else {}
        names = [name for name in r1.SIDES if penalty[name]]
        return [r1.term(n, penalty[n] * scale, metrics if n == names[0] else {}) for n in names]

    def _path(self) -> list[Term]:
        weight = self.config.penalty.path * self.config.penalty.path_every
        return [path_length.term(weight, self.generator)] if weight else []

    def _rules(
        self, number: Any, rates: Rates, now: burn_in.Scheduled
    ) -> dict[str, optimizer.Rule]:
        config, settings = self.config, self.config.optimizer
        peaks = {name: rates[TERMS[name].player] for name in config.terms} | dict(rates)
        rules = {}
        for name, peak in peaks.items():
            ratio = _lazy_ratio(config.penalty, config.critic_steps, name)
            # The optimiser gets a plain number, so that its state is the same under any schedule.
            rate = self._rate(name, peak, number) * (ratio * now.rate_factor)
            transformation = optimizer.transformation(settings, rate, now.beta2, ratio)
            clip = config.penalty.clip if name == "critic" else 0.0
            rules[name] = optimizer.Rule(transformation, rate, clip)
        return rules

    def _rate(self, player: str, peak: Any, number: Any) -> jax.Array:
        rates = schedules.rate_schedule(self.config.optimizer, self.config.steps, peak)
        return jnp.asarray(rates(number - 1))


def _lazy_ratio(penalty: ConfigDict, critic_steps: int, player: str) -> float:
    """StyleGAN2's correction for a player whose optimiser takes extra updates for a penalty."""
    intervals = {
        "critic": penalty.every * critic_steps if penalty.r1 or penalty.r2 else 0,
        "generator": penalty.path_every if penalty.path else 0,
    }
    interval = intervals.get(player) if penalty.separate else 0
    return interval / (interval + 1) if interval else 1.0

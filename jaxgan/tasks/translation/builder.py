"""From a translation's config to a GAN's `Step`, and under a cycle to one for each direction."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.errors import UserError
from jaxgan.tasks import modules
from jaxgan.tasks.base import Batch, Metrics, State, Weights
from jaxgan.tasks.gan import optimizer
from jaxgan.tasks.gan.builder import Builder
from jaxgan.tasks.gan.critic import HISTORY, first_history
from jaxgan.tasks.gan.fakes import Examples, Pair
from jaxgan.tasks.gan.step import Step
from jaxgan.tasks.gan.terms.term import Term
from jaxgan.tasks.player import Player
from jaxgan.tasks.translation import content, cycle, networks, pool
from jaxgan.tasks.translation.fakes import BACKWARD, FORWARD, FromPictures, by_direction


class TranslationBuilder(Builder):
    @functools.cached_property
    def generators(self) -> dict[str, nn.Module]:
        """By direction."""
        both = {BACKWARD: self._backward_networks[0]} if self.config.cycle.weight else {}
        return {FORWARD: self.generator} | both

    def cycle_update(
        self, step: Step, state: State, batch: Batch, key: jax.Array
    ) -> tuple[State, Metrics]:
        """The other direction has the same loss and penalties, but no heads or registered terms."""
        settings, there = self.config.cycle, self.fakes
        back = dataclasses.replace(there, generator=self.generators[BACKWARD], direction=BACKWARD)

        def tying(*ways: FromPictures) -> list[Term]:
            terms = cycle.terms(settings.weight, settings.identity, *ways)
            return [term for term in terms if term.weight]

        augmentation = dataclasses.replace(step.critic.augmentation, name="backward_augment")
        critic = dataclasses.replace(
            step.critic,
            network=self._backward_networks[1],
            augmentation=augmentation,
            name="backward_critic",
        )
        rules = {**step.optimizer.rules, critic.name: step.optimizer.rules["critic"]}
        backward = dataclasses.replace(
            step,
            make_fakes=back,
            critic=critic,
            optimizer=dataclasses.replace(step.optimizer, rules=rules),
            critic_terms=[term for term in step.critic_terms if not term.init],
            generator_terms=tying(back, there),
        )
        terms = [*step.generator_terms, *tying(there, back)]
        forward = dataclasses.replace(step, generator_terms=terms)
        return cycle.update(forward, backward, state, batch, key)

    @functools.cached_property
    def _backward_networks(self) -> networks.Networks:
        spec, (*size, channels) = self.spec, self.spec.shape
        if self.config.cycle.identity and channels != spec.input_channels:
            raise UserError(
                f"The inputs have {spec.input_channels} channels and the targets {channels}, so a "
                "generator cannot be given its own targets. Add --config.cycle.identity=0."
            )
        shape = size[0], size[1], spec.input_channels
        return networks.build(dataclasses.replace(spec, shape=shape, input_channels=channels))

    def _networks(self) -> networks.Networks:
        return networks.build(self.spec)

    def _fakes(self) -> FromPictures:
        return FromPictures(self.generator, self.devices, self.config.data.paired)

    def _first_fakes(self, key: jax.Array) -> tuple[Weights, Pair, State]:
        config, spec, keys = self.config, self.spec, jax.random.split(key, 3)
        rows = max(config.batch_size // config.accumulate, 1)
        inputs = jnp.zeros((rows, *networks.input_shape(spec)))
        images, variables = modules.initialize(self.generator, keys[0], inputs, False)
        fake = Examples(images.astype(jnp.float32), inputs if self.fakes.conditional else None)
        generators, others = {FORWARD: variables}, {}
        if config.cycle.weight:
            generator, critic = self._backward_networks
            generators[BACKWARD] = modules.initialize(generator, keys[1], fake.images, False)[1]
            variables = modules.initialize(critic, keys[2], inputs, None, False)[1]
            adam = optimizer.transformation(config.optimizer, 0.0)
            others["backward_critic"] = Player.create(variables | {HISTORY: first_history()}, adam)
            others["backward_augment"] = self.augmentation().init()
            for name, like in {"pool": images, "backward_pool": inputs}.items():
                others |= (
                    {name: pool.empty(config.cycle.pool, like.shape[1:])}
                    if config.cycle.pool
                    else {}
                )
        return by_direction(generators), Pair(fake, fake, key, (inputs,)), others

    def _terms_on_features(self) -> list[Term]:
        return [content.features(self.config.content.features, self.heads)]

    def _terms(self, player: str) -> list[Term]:
        weight = self.config.content.colours if player == "generator" else 0
        return super()._terms(player) + [content.colours(weight)] * bool(weight)

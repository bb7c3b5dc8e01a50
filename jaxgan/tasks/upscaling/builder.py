"""From an upscaler's config to a GAN's `Step`, and the two stages of its training."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxgan.tasks import schedules
from jaxgan.tasks.base import Batch, Metrics, Rates, State, Update
from jaxgan.tasks.gan import schedule
from jaxgan.tasks.gan.fakes import Pair
from jaxgan.tasks.gan.optimizer import LossValue
from jaxgan.tasks.gan.step import Step
from jaxgan.tasks.gan.terms import perceptual
from jaxgan.tasks.gan.terms.registered import SOWN
from jaxgan.tasks.gan.terms.term import Context, Term
from jaxgan.tasks.translation.builder import TranslationBuilder
from jaxgan.tasks.translation.fakes import FromPictures, as_floats
from jaxgan.tasks.upscaling import filters
from jaxgan.tasks.upscaling.degradation import degraded


@dataclasses.dataclass(frozen=True)
class FromSmallPictures(FromPictures):
    scale: int = 4
    degradation: str = ""  # For a batch that has no inputs.
    sharpens: bool = False

    def __call__(self, state: State, batch: Batch, key: jax.Array) -> Pair:
        damage_key, key = jax.random.split(key)
        wanted = batch["target"] / 255
        wanted = jax.vmap(filters.sharpened)(wanted) if self.sharpens else wanted
        if "input" in batch:
            inputs = as_floats(batch["input"])
        else:
            degrade = functools.partial(degraded, kind=self.degradation, scale=self.scale)
            keys = self.devices.shard_batch(jax.random.split(damage_key, len(wanted)))
            inputs = self.devices.shard_batch(2 * jax.vmap(degrade)(wanted, keys) - 1)
        pair = self.from_inputs(state, inputs, as_floats(batch["target"]), key)
        return pair._replace(target=2 * wanted - 1)


class UpscalingBuilder(TranslationBuilder):
    def schedule(self) -> list[Update]:
        """The pixels alone, and after them the critic. Either stage may have no steps."""
        config, last = self.config, self.config.pretrain.steps
        if config.adversarial.weight:
            first, *others = schedule.critic_schedule(self)
        else:
            first, others = schedule.update_of(self, "generator", _terms_update, True), []
        if not last:
            return [first, *others]
        pixels = schedule.update_of(self, "pixels", _pixels_update, True, until=last)
        otherwise = first.otherwise and dataclasses.replace(first.otherwise, reads_batch=False)
        first = dataclasses.replace(first, reads_batch=False, otherwise=otherwise)
        return [pixels, *(dataclasses.replace(each, after=last) for each in (first, *others))]

    def step(self, number: Any = 1, rates: Rates | None = None, lazy: str = "") -> Step:
        weight, loss = self.config.adversarial.weight, self.loss
        loss = dataclasses.replace(loss, generator=lambda *x: weight * self.loss.generator(*x))
        return dataclasses.replace(super().step(number, rates, lazy), loss=loss)

    def init_state(self, key: jax.Array) -> State:
        state = super().init_state(key)
        return {k: v for k, v in state.items() if k != "critic" or self.config.adversarial.weight}

    def _fakes(self) -> FromSmallPictures:
        damage = self.config.degradation
        return FromSmallPictures(
            self.generator,
            self.devices,
            conditional=False,
            scale=self.spec.scale,
            degradation=damage.kind,
            sharpens=damage.sharpen_targets,
        )

    def _terms(self, player: str) -> list[Term]:
        weight = self.config.perceptual.weight if player == "generator" else 0
        return super()._terms(player) + [perceptual.term(weight, self.spec.dtype)] * bool(weight)

    def _rate(self, player: str, peak: Any, number: Any) -> jax.Array:
        """Each stage has the schedule to itself. A new critic at first learns alone."""
        config, first = self.config, self.config.pretrain
        rates = functools.partial(schedules.rate_schedule, config.optimizer)
        rate = rates(config.steps - first.steps, peak)(number - 1 - first.steps)
        if player != "generator":
            return jnp.asarray(rate)
        waits = number <= first.steps + config.adversarial.wait_steps * bool(
            config.adversarial.weight
        )
        early = rates(first.steps, peak * first.rate_factor)(number - 1)
        return jnp.where(number <= first.steps, early, jnp.where(waits, 0, rate))


def _terms_update(step: Step, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
    """An update of the generator in which no critic has a say."""

    def loss(state: State, pair: Pair) -> LossValue:
        context = Context(state, pair, step.critic)
        return sum((term(context) for term in step.generator_terms), LossValue())

    players = [step.generator, *(term.name for term in step.generator_terms if term.init)]
    state, metrics = step.minimize(loss, players, state, batch, key)
    state, of_average = step.average(state)
    return state, metrics | of_average


def _pixels_update(step: Step, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
    terms = [
        term for term in step.generator_terms if term.name in ("pixels", SOWN["generator"].name)
    ]
    return _terms_update(dataclasses.replace(step, generator_terms=terms), state, batch, key)

"""CycleGAN's update (Zhu et al., 2017): a GAN in each direction, tied by their round trips."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxgan.tasks.base import Batch, Metrics, State
from jaxgan.tasks.gan.fakes import Pair, made_once
from jaxgan.tasks.gan.optimizer import LossValue
from jaxgan.tasks.gan.step import Step
from jaxgan.tasks.gan.terms.term import Context, Term
from jaxgan.tasks.translation import pool
from jaxgan.tasks.translation.fakes import FromPictures


def terms(weight: float, identity: float, there: FromPictures, back: FromPictures) -> list[Term]:
    """A round trip must give the input back, and `there` must leave a target alone."""

    def round_trip(step: Context) -> jax.Array:
        (inputs,) = step.pair.inputs
        return jnp.abs(back.apply(step.state, step.fake, step.key).output - inputs).mean()

    def change(step: Context) -> jax.Array:
        return jnp.abs(there.apply(step.state, step.real, step.key).output - step.real).mean()

    return [
        Term("cycle", weight, round_trip, f"loss/{there.direction}_cycle"),
        Term("identity", identity, change, f"loss/{there.direction}_identity"),
    ]


def update(
    forward: Step, backward: Step, state: State, batch: Batch, key: jax.Array
) -> tuple[State, Metrics]:
    """Both generators learn together. Each critic then learns from the fakes made before that."""
    steps, pairs = [], []
    for step in (forward, backward):
        fakes = made_once(step.make_fakes, "generator", state, batch, key)
        steps.append(dataclasses.replace(step, make_fakes=fakes))
        pairs.append(fakes(state, batch, key))
        state = state | {"generator": state["generator"].with_stats(pairs[-1].stats)}

    def both_losses(state: State, *_: object) -> LossValue:
        first, second = (s.generator_loss(state, s.make_fakes(state, batch, key)) for s in steps)
        own = {"loss/backward_generator": second.metrics.pop("loss/generator")}
        return first + second + LossValue(metrics=own)

    players = ["generator", *(term.name for term in forward.generator_terms if term.init)]
    gradients = forward.optimizer.gradients(both_losses, players, state, batch, key)
    state, metrics = forward.optimizer.apply(state, *gradients)
    state, of_average = forward.average(state)
    # The forward direction comes last, so that the logs have its penalties.
    for step, pair, name in zip(steps[::-1], pairs[::-1], ("backward_pool", "pool"), strict=True):
        state, of_critic = _critic_update(step, pair._replace(stats={}), name, state, batch)
        metrics |= of_critic
    return state, metrics | of_average


def _critic_update(
    step: Step, pair: Pair, pool_name: str, state: State, batch: Batch
) -> tuple[State, Metrics]:
    if pool_name in state:
        pool_key = jax.random.fold_in(pair.key, 2)
        held, images = pool.exchange(state[pool_name], pair.fake.images, pool_key)
        state = state | {pool_name: held}
        pair = pair._replace(
            fake=pair.fake._replace(images=step.critic.devices.shard_batch(images))
        )
    return dataclasses.replace(step, make_fakes=lambda *_: pair).critic_update(
        state, batch, pair.key
    )

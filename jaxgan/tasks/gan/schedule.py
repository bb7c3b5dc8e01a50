"""The order of a GAN's updates in one step, as a plain list, and the updates of some recipes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxgan.tasks.base import Batch, Metrics, Rates, State, Update
from jaxgan.tasks.gan.builder import Builder
from jaxgan.tasks.gan.fakes import Pair, made_once
from jaxgan.tasks.gan.optimizer import LossValue
from jaxgan.tasks.gan.step import Step
from jaxgan.tasks.gan.terms import r1
from jaxgan.tasks.gan.terms.term import Context

Result = tuple[State, Metrics]


def critic_schedule(builder: Builder, joint: Callable | None = None) -> list[Update]:
    """`critic_steps` updates of the critic, one of the generator, and any lazy penalties.

    `joint` takes the place of `joint_update`.
    """
    config, update = builder.config, functools.partial(update_of, builder)
    penalty, first, fresh = config.penalty, config.generator_first, config.fresh_batch

    def of_critic(name: str, method: Callable, reads_batch: bool, penalised: bool) -> Update:
        plain = update(name, method, reads_batch)
        if not penalised:
            return plain
        lazy = {"every": penalty.every, "otherwise": plain} if penalty.every > 1 else {}
        return update(f"penalised {name}", method, reads_batch, "critic", **lazy)

    usual: tuple[str, Any, bool] = ("critic", Step.critic_update, True)
    entries = [usual] * int(config.critic_steps)
    generator = [update("generator", Step.generator_update, fresh or first)]
    if first:  # Then the critic gets the batch that the generator has read.
        entries[0] = ("critic", Step.critic_update, fresh)
    if config.reuse_fakes:
        both = joint or (
            functools.partial(joint_update, generator_first=True) if first else joint_update
        )
        entries[0 if first else -1], generator = ("critic and generator", both, True), []
    has_r1, once = bool(penalty.r1 or penalty.r2), functools.cache(of_critic)
    critic = [
        once(*entry, has_r1 and not penalty.separate and not position)
        for position, entry in enumerate(entries)
    ]

    if has_r1 and penalty.separate:
        critic.append(update("penalty", penalty_update, False, "critic", every=penalty.every))
    last = []
    if penalty.path:
        generator.append(update("path", path_update, False, "generator", every=penalty.path_every))
        last.append(update("average", average_update, False))
    return generator + critic + last if first else critic + generator + last


def joint_update(
    step: Step, state: State, batch: Batch, key: jax.Array, generator_first: bool = False
) -> Result:
    """The critic's update and the generator's, on the same fakes."""
    fakes = made_once(step.make_fakes, step.generator, state, batch, key)
    step, metrics = dataclasses.replace(step, make_fakes=fakes), Metrics()
    for update in [step.critic_update, step.generator_update][:: -1 if generator_first else 1]:
        state, found = update(state, batch, key)
        metrics |= found
    return state, metrics


def penalty_update(step: Step, state: State, batch: Batch, key: jax.Array) -> Result:
    """An update of the critic by R1 and R2 alone. Without R2, the compiler drops the fakes."""
    sides = tuple(r1.SIDES[term.name] for term in step.critic_terms)

    def loss(state: State, pair: Pair) -> LossValue:
        context = Context(state, pair, step.critic, step.critic.judge(state, pair, sides))
        return sum((term(context) for term in step.critic_terms), LossValue())

    return _by_terms_alone(step, loss, step.critic.name, state, batch, key)


def path_update(step: Step, state: State, batch: Batch, key: jax.Array) -> Result:
    """An update of the generator by the path penalty alone."""

    def loss(state: State, pair: Pair) -> LossValue:
        context = Context(state, pair, step.critic)
        return sum((term(context) for term in step.generator_terms), LossValue())

    return _by_terms_alone(step, loss, step.generator, state, batch, key)


def average_update(step: Step, state: State, *_: object) -> Result:
    return step.average(state)


def _by_terms_alone(
    step: Step, loss: Callable, player: str, state: State, batch: Batch, key: jax.Array
) -> Result:
    # The fakes come from the state as it is, with no gradient, and leave its statistics alone.
    def fakes(_: State, batch: Batch, key: jax.Array) -> Pair:
        return step.make_fakes(state, batch, key)._replace(stats={})

    alone = dataclasses.replace(step, make_fakes=fakes)
    after, metrics = alone.minimize(loss, [player], state, batch, key)
    del metrics[f"gradient_norm/{player}"]  # The logs have that of the main update.
    return after, metrics


def update_of(
    builder: Builder, name: str, method: Callable, reads_batch: bool, lazy: str = "", **timing: Any
) -> Update:
    def apply(
        state: State, batch: Batch, key: jax.Array, rates: Rates | None = None, step: Any = 1
    ) -> Result:
        parts = builder.step(step, rates, lazy)
        if builder.config.penalty.path and method is not average_update:
            # The average waits for the path penalty's update.
            parts = dataclasses.replace(parts, average=lambda state: (state, {}))
        if "encoder" in state and name.removeprefix("penalised ").startswith("critic"):
            state = builder.fakes.fit_encoder(state, batch, key)
        return method(parts, state, batch, key)

    return Update(name, apply, reads_batch, takes_rates=True, takes_step=True, **timing)

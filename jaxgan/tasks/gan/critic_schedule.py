"""The order of a GAN's updates in one step, as a plain list."""

import dataclasses
import functools
from collections.abc import Callable

from ml_collections import ConfigDict

from jaxgan.tasks.base import Update
from jaxgan.tasks.gan.updates import GanUpdates


def critic_schedule(config: ConfigDict, update: Callable[..., Update]) -> list[Update]:
    """`critic_steps` updates of the critic, one of the generator, and any lazy penalties.

    `update` makes an entry from a name and a method of `GanUpdates`.
    """
    penalty, fresh = config.penalty, config.fresh_batch
    lazy = functools.partial(update, reads_batch=False)

    critic = [update("critic", GanUpdates.critic_update)] * config.critic_steps
    generator = [update("generator", GanUpdates.generator_update, fresh or config.generator_first)]
    if config.generator_first:  # Then the critic gets the batch that the generator has read.
        critic[0] = update("critic", GanUpdates.critic_update, reads_batch=fresh)
    if config.reuse_fakes:
        critic[-1], generator = update("critic and generator", GanUpdates.joint_update), []

    if (penalty.r1 or penalty.r2) and penalty.separate:
        critic.append(lazy("penalty", GanUpdates.penalty_update, every=penalty.every))
    elif penalty.r1 or penalty.r2:
        critic[0] = _penalised(critic[0], penalty.every)
    last = []
    if penalty.path:
        generator.append(lazy("path", GanUpdates.path_update, every=penalty.path_every))
        last.append(update("average", GanUpdates.average_update, reads_batch=False))
    return generator + critic + last if config.generator_first else critic + generator + last


def _penalised(update: Update, every: int) -> Update:
    """`update`, with R1 and R2 added to its loss at one step in `every`."""
    apply = functools.partial(update.apply, regularize=True)
    penalised = dataclasses.replace(update, name=f"penalised {update.name}", apply=apply)
    return dataclasses.replace(update, lazy=penalised, lazy_every=every) if every > 1 else penalised

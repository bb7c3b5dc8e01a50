"""The keys that every task has."""

from typing import Any

from ml_collections import ConfigDict

from jaxgan.settings import checks

SCHEDULES = ("constant", "linear", "late_linear", "cosine")  # Of the learning rate, in every task.


def group(**keys: Any) -> ConfigDict:
    return ConfigDict(keys)


def defaults(task: str, *, steps: int, batch_size: int) -> ConfigDict:
    config = ConfigDict()
    config.task = task
    config.seed = 0
    config.steps = steps
    config.max_hours = 0.0
    config.batch_size = batch_size
    config.precision = "auto"
    config.warm_start = ""
    config.shard_optimizer = False
    config.shard_parameters = False
    config.log_every = 100
    config.checkpoint_every = 1000
    config.keep_checkpoints = 3
    config.best_weights_only = False
    config.eval_every = 1000
    config.eval_early = True
    config.sample_every = 1000
    config.profile_start = 0
    config.profile_steps = 5
    return config


def check(config: ConfigDict) -> None:
    checks.at_least(config, 1, "steps", "batch_size", "log_every", "checkpoint_every")
    checks.at_least(config, 1, "keep_checkpoints", "eval_every", "sample_every", "profile_steps")
    checks.at_least(config, 0, "profile_start", "max_hours")
    checks.within(config, 0, 2**31, "seed")
    checks.one_of(config, ("auto", "float32", "bfloat16"), "precision")


def check_schedule(config: ConfigDict, *other_schedules: str) -> None:
    checks.one_of(config, (*SCHEDULES, *other_schedules), "optimizer.schedule")
    checks.at_least(config, 0, "optimizer.warmup_steps")

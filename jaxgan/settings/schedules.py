"""The keys under `config.optimizer` that shape the learning rate in every task."""

from ml_collections import ConfigDict

from jaxgan.settings import checks

SHAPES = ("constant", "linear", "cosine")


def defaults(schedule: str = "constant") -> dict[str, str | int]:
    return {"schedule": schedule, "warmup_steps": 0}


def check(config: ConfigDict, *other_shapes: str) -> None:
    checks.one_of(config, (*SHAPES, *other_shapes), "optimizer.schedule")
    checks.at_least(config, 0, "optimizer.warmup_steps")

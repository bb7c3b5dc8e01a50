"""The tasks, by the name that `config.task` gives."""

from jaxgan.registry import TASKS

__all__ = ["TASKS"]

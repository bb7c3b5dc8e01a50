"""Where the first release kept the table of tasks. It is now in `jaxgan.registry`."""

from jaxgan.registry import TASKS

__all__ = ["TASKS"]

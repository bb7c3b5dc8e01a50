"""Naming the settings in which two runs differ, with both values."""

import fnmatch
import json
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxgan.settings.loading import flatten
from jaxgan.tasks.base import Task

# The settings that can decide the shapes of a model's arrays.
_SHAPING = ("model.*", "data.image_size", "data.image_height", "data.image_width")
_NOT_SHAPING = ("model.weights", "model.freeze", "model.dropout")


def settings(config: ConfigDict) -> dict[str, Any]:
    """The values by dotted key, as JSON stores them, so that a tuple equals its stored list."""
    return flatten(json.loads(json.dumps(config.to_dict())))


def shaping(task: Task) -> dict[str, Any]:
    """What decides the shapes of a task's model, by the name that a message gives it."""
    found = {
        f"config.{key}": value
        for key, value in settings(task.config).items()
        if any(fnmatch.fnmatch(key, each) for each in _SHAPING) and key not in _NOT_SHAPING
    }
    if "channels" in task.facts:
        found["the data's channels"] = task.facts["channels"]
    return found


def lines(
    old: Mapping[str, Any], new: Mapping[str, Any], keys: Iterable[str], prefix: str = ""
) -> list[str]:
    """A line for each of `keys` that differs. Either side may lack one, as in model.options."""

    def shown(values: Mapping[str, Any], key: str) -> str:
        return f"{values[key]!r:.70}" if key in values else "not set"

    return [
        f"  {prefix}{key}: {shown(old, key)} -> {shown(new, key)}"
        for key in keys
        if (key in old, old.get(key)) != (key in new, new.get(key))
    ]

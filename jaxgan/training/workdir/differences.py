"""Naming the settings in which two runs differ, with both values."""

import fnmatch
import json
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxgan.settings import paths
from jaxgan.settings.loading import flatten
from jaxgan.tasks.base import Facts, Task

# The settings that can decide the shapes of a model's arrays.
_SHAPING = ("model.*", "data.image_size", "data.image_height", "data.image_width")
_NOT_SHAPING = ("model.weights", "model.freeze", "model.dropout")


def settings(config: ConfigDict) -> dict[str, Any]:
    """The values by dotted key, as JSON stores them, so that two spellings of one are equal."""
    return flatten(json.loads(json.dumps(paths.anchored(config.to_dict()))))


def scoring(config: ConfigDict) -> dict[str, Any]:
    """The settings that say how a run is scored."""
    found = {k: v for k, v in settings(config).items() if k.startswith(("eval.", "data.eval_"))}
    return json.loads(json.dumps(found))


def shaping(config: ConfigDict, facts: Facts) -> dict[str, Any]:
    """What decides the shapes of a task's model, by the name that a message gives it."""
    found = {
        f"config.{key}": value
        for key, value in settings(config).items()
        if any(fnmatch.fnmatch(key, each) for each in _SHAPING) and key not in _NOT_SHAPING
    }
    if "channels" in facts:
        found["the data's channels"] = facts["channels"]
    return found


def of_shaping(old: Mapping[str, Any], task: Task) -> str:
    """The lines in which `task` differs from an earlier `shaping`."""
    new = shaping(task.config, task.facts)
    return "\n".join(lines(old, new, {**old, **new}))


def lines(
    old: Mapping[str, Any], new: Mapping[str, Any], keys: Iterable[str], prefix: str = ""
) -> list[str]:
    """A line for each of `keys` that differs. Either side may lack one, as in model.options."""

    def shown(values: Mapping[str, Any], key: str) -> str:
        return _shortened(repr(values[key])) if key in values else "not set"

    return [
        f"  {prefix}{key}: {shown(old, key)} -> {shown(new, key)}"
        for key in keys
        if (key in old, old.get(key)) != (key in new, new.get(key))
    ]


def _shortened(text: str) -> str:
    """Both ends stay, since two paths often differ only in their last part."""
    return text if len(text) <= 70 else f"{text[:27]}...{text[-40:]}"

"""From what formats 1 to 3 stored to what format 4 stores. No other file knows them."""

import copy
import glob
from collections.abc import Container
from typing import Any

from jaxgan.settings import limits
from jaxgan.tasks.base import OTHER_READING

Json = dict[str, Any]

# These arrays were all among the critic's statistics.
_IN_HISTORY = {"augment.stats.strength": "augment_strength", "path.stats.length": "path_length"}
_IN_HISTORY |= {f"augment.stats.{name}": name for name in ("real_signs", "sign_batches")}


def manifest(stored: Json) -> Json:
    """The content of config.json."""
    if stored["format_version"] >= 4:
        return stored
    config, facts = copy.deepcopy(stored["config"]), dict(stored["data"])
    data = config["data"] if isinstance(config.get("data"), dict) else {}
    config.pop("revision", None)
    _clamp(config)
    if config["task"] == "gan" and config["penalty"].get("separate"):
        _state_true_rates(config)
    # Before it was marked, an imported run was the one kind of GAN with no fingerprint.
    imported = stored.get("imported", config["task"] == "gan" and "fingerprint" not in facts)
    reading: Json = {}
    if data.pop("input_version", stored["format_version"]) in (1, 2) and not imported:
        reading = _reading(config["task"], data, facts)
        data |= reading
        # A glob of images may now take in validation files, which must not pass unremarked.
        if config["task"] == "language" or not glob.has_magic(data.get("source", "")):
            facts[OTHER_READING] = True
    if "image_size" in data and not imported:  # Its fingerprint shows any other reading.
        data["check_layout"] = reading["check_layout"] = False
    added: Json = {"imported": imported, "recipe": None, "code": {}, "workdir": ""}
    added |= {"mode": "train_and_eval", "scores": False}
    migrated = [f"data.{key}" for key in reading]
    return stored | added | {"config": config, "data": facts, "migrated": migrated}


def checkpoint(metadata: Json) -> Json:
    """The metadata of a checkpoint. One that a stop saved was not checked, and so not "healthy"."""
    was_alarmed = not metadata.get("healthy", True) and not metadata.get("stopped")
    return {"alarm": "It failed its health check." * was_alarmed} | metadata


def array_name(name: str, saved: Container[str]) -> str:
    """What a checkpoint that holds the names `saved` calls an array of the state."""
    moved = name not in saved and name in _IN_HISTORY
    return f"critic.stats.history.{_IN_HISTORY[name]}" if moved else name


def starts_as_zeros(name: str, saved: Container[str]) -> bool:
    """The energy had no queue, and zeros are an empty one."""
    return name.startswith("energy.stats.queue.") and name not in saved


def _state_true_rates(config: Json) -> None:
    """`penalty.separate` also lowered the rate of a player that had no penalty."""
    penalty, lowered = config["penalty"], {}
    if not penalty["path"]:
        lowered["generator_lr"] = penalty["path_every"]
    if not (penalty["r1"] or penalty["r2"]):
        lowered["critic_lr"] = penalty["every"] * config["critic_steps"]
    for key, every in lowered.items():
        config["optimizer"][key] = float(f"{config['optimizer'][key] * every / (every + 1):.12g}")


def _reading(task: str, data: Json, facts: Json) -> Json:
    """The settings that come nearest to how a source was read before tables were."""
    if task == "language":
        return {"text_column": "none"}
    if "image_size" not in data:
        return {}
    # A resume fills in class_names_file, if it no longer finds the stored classes.
    reading = {"labels_file": "none", "class_names_file": data["class_names_file"]}
    return reading if facts.get("class_names") else reading | {"use_labels": False}


def _clamp(config: Json) -> None:
    """A run from before the limits may have said "all" with a huge number."""
    steps = limits.MAX_STEPS // max(config.get("critic_steps", 1), 1)
    for key, most in (limits.maxima(config["task"]) | {"steps": steps}).items():
        group, _, name = key.rpartition(".")
        holder = config.get(group) if group else config
        value = holder.get(name) if isinstance(holder, dict) and group != "model" else None
        if holder and isinstance(value, int | float) and value > most:
            holder[name] = most

"""The settings that name files: finding them from any folder, and keeping them out of exports."""

import copy
import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxgan import registry
from jaxgan.errors import UserError

Settings = dict[str, Any]  # A config in its JSON form.

SOURCES = ("data.source", "data.eval_source", "data.target", "data.eval_target")
WEIGHTS = ("warm_start", "model.weights", "heads.weights", "eval.weights")
_AIDS = ("data.class_names_file", "data.labels_file", "data.data_dir", "data.index_dir")
WITHHELD = "withheld:"  # What an export has in place of a source or a file of weights.

_NOT_PATHS = ("", "none", "imagenet")
_PUBLIC_SOURCE = re.compile(r"(builtin|tfds|arrays):[\w./:*-]+")
_LIKE_A_PATH = re.compile(r"(/|~/|\.\.?/)\S|\w+://")
_LIKE_A_SECRET = re.compile(r"(.*_)?(token|secret|password|credentials?|api_?key)", re.I)


def anchored(settings: Settings, folder: str = ".") -> Settings:
    """`settings`, with an absolute path for each that names something from `folder`."""
    return _with_paths(settings, lambda path: _found(path, os.path.abspath(folder)))


def anchored_in_any(settings: Settings, folders: Iterable[str]) -> Settings:
    """Like `anchored`, in the first of `folders` in which a relative path names something."""
    candidates = (anchored(settings, folder) for folder in folders)
    return next((each for each in candidates if each != settings), settings)


def moved(settings: Settings, old: str, new: str) -> Settings:
    """For a workdir that has moved from `old` to `new`: follows files that moved along with it."""

    def follow(path: str) -> str:
        if not os.path.isabs(path):
            return ""
        return _found(path, new) or _found(os.path.relpath(path, old), new)

    return _with_paths(settings, follow)


def public(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    """`settings` without any path, address or token. It also suits the facts of the data."""
    return {name: _public(f"{prefix}{name}", value) for name, value in settings.items()}


def require_known(config: ConfigDict, key: str, flag: str) -> None:
    """Refuses a key that an export has withheld. `flag` is what gives it."""
    group, _, name = key.partition(".")
    if config.get(group, {}).get(name) == WITHHELD:
        raise UserError(f"An export does not keep its run's config.{key}. Give it with {flag}.")


def _public(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return public(value, f"{key}.")
    if key in ("vocabulary", "class_names"):  # They are part of the model.
        return value
    if isinstance(value, list | tuple):
        return [_public(key, item) for item in value]
    if not isinstance(value, str) or value in _NOT_PATHS:
        return value
    if key in SOURCES + WEIGHTS:
        is_public = _PUBLIC_SOURCE.fullmatch(value) or value in registry.BACKBONE_WEIGHTS.values()
        return value if is_public else WITHHELD
    is_file = bool(re.search(r"[/.]", value)) and os.path.exists(value)
    is_secret = _LIKE_A_SECRET.fullmatch(key.rpartition(".")[2])
    return "" if key in _AIDS or _LIKE_A_PATH.match(value) or is_file or is_secret else value


def _with_paths(settings: Settings, find: Callable[[str], str]) -> Settings:
    """Replaces each path, or each of several between commas, that `find` has another for."""
    settings = copy.deepcopy(settings)
    for key in SOURCES + WEIGHTS + _AIDS:
        group, _, name = key.rpartition(".")
        holder = settings.get(group) if group else settings
        value = holder.get(name) if isinstance(holder, dict) else None
        if holder and isinstance(value, str) and value not in _NOT_PATHS:
            parts = [find(part.strip()) or part for part in value.split(",")]
            can_join = not any("," in part for part in parts)
            holder[name] = find(value) or (",".join(parts) if can_join else value)
    return settings


def _found(path: str, folder: str) -> str:
    """The absolute form of a local file, folder or glob; empty if it names nothing."""
    if not path or "://" in path:
        return ""
    path = os.path.expanduser(path)
    if os.path.exists(whole := os.path.normpath(os.path.join(folder, path))):
        return whole
    pattern = os.path.normpath(os.path.join(glob.escape(folder), path))
    return pattern if any(glob.iglob(pattern, recursive=True)) else ""

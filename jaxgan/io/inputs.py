"""Which files a config reads, so that nothing is written over them or among them."""

import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence

from ml_collections import ConfigDict

from jaxgan.io import files, storage

_KEYS = ("source", "eval_source", "target", "eval_target", "class_names_file", "labels_file")


def of_data(data: ConfigDict) -> list[str]:
    """The files, folders, globs and URLs that a config's `data` names."""
    names = []
    for key in _KEYS:
        name = data.get(key)
        if isinstance(name, str) and name.startswith("tfds:"):
            root = data.get("data_dir") or os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
            names.append(f"{root}/{name.split(':')[1]}")
        elif isinstance(name, str):
            names += [name, *(part.strip() for part in name.split(","))]  # Texts may be several.
    return [name for name in dict.fromkeys(names) if name not in ("", "none")]


def of_config(config: ConfigDict) -> list[str]:
    """`of_data`, for a config that may have no `data`."""
    return of_data(config.get("data", {}))


def covers(name: str, path: str) -> bool:
    """Whether reading the file, folder or glob `name` would take in a file at `path`."""
    for resolve in (storage.absolute, resolved):
        source, target = resolve(name).rstrip("/"), resolve(path)
        if f"{target}/".startswith(f"{source}/"):
            return True
        if glob.has_magic(name) and _matches(source.split("/"), target.split("/")):
            return True
    return False


def holds(name: str, path: str) -> bool:
    """Whether the existing file `path` is among those of `name`, under any link to it."""
    if covers(name, path):
        return True
    if files.is_remote(name) or files.is_remote(path):
        return False
    wanted = os.stat(path)
    return any(
        os.path.exists(each) and os.path.samestat(os.stat(each), wanted)
        for each in _local_files(storage.absolute(name))
    )


def resolved(path: str) -> str:
    absolute = storage.absolute(path)
    return absolute if files.is_remote(path) else os.path.realpath(absolute)


def _local_files(name: str) -> Iterator[str]:
    if os.path.isdir(name):
        yield from storage.walk(name)
    elif os.path.exists(name):
        yield name
    elif glob.has_magic(name):
        yield from storage.matching(name)


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether a glob matches a path, or a folder above it. Both are split at their slashes."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[skip:]) for skip in range(len(parts)))
    same = pattern[0] == parts[0] or fnmatch.fnmatchcase(parts[0], pattern[0])
    return same and _matches(pattern[1:], parts[1:])

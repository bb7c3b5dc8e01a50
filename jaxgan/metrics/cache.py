"""Keeps the summary of a set of real images on each host's disk."""

import hashlib
import json
import logging
import pathlib
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxgan import files
from jaxgan.metrics.measure import Arrays

# Raise this whenever the same images and settings would give another summary.
FORMAT_VERSION = 1

_log = logging.getLogger(__name__)


def cached_summary(
    folder: pathlib.Path, key: dict[str, Any], compute: Callable[[], Arrays]
) -> Arrays:
    """What `compute` gave for this key. Every host must call it."""
    described = json.dumps({"format_version": FORMAT_VERSION, **key}, sort_keys=True)
    path = folder / f"{hashlib.sha256(described.encode()).hexdigest()[:32]}.npz"
    stored = _read(path, described)
    # Computing needs all the hosts, so one that has the file must join in if another lacks it.
    if _true_on_every_host(bool(stored)):
        return stored
    summary = compute()
    _write(path, described, summary)
    return summary


def _true_on_every_host(here: bool) -> bool:
    if jax.process_count() == 1:
        return here
    return bool(multihost_utils.process_allgather(np.array(here)).all())


def _read(path: pathlib.Path, described: str) -> Arrays:
    """Empty unless the file is whole and was made for this key."""
    if not path.exists():
        return {}
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            summary = dict(archive)
        if summary.pop("key") == described and summary.pop("checksum") == _checksum(summary):
            return summary
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
        pass
    _log.warning("%s is damaged. Computing the real images' statistics again.", path)
    return {}


def _write(path: pathlib.Path, described: str, summary: Arrays) -> None:
    contents: dict[str, Any] = {"key": described, "checksum": _checksum(summary), **summary}
    try:
        with files.replacing(path) as scratch, open(scratch, "wb") as file:
            np.savez(file, **contents)
    except OSError as error:
        _log.warning("Cannot keep the real images' statistics in %s: %s.", path, error.strerror)


def _checksum(summary: Arrays) -> int:
    """A zip file checks each member that it lists, but not that the list is complete."""
    return zlib.crc32(repr(sorted((name, rows.shape) for name, rows in summary.items())).encode())

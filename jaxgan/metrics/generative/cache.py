"""Keeps the summary of a set of real images on each host's disk, and in the run's workdir."""

import hashlib
import json
import logging
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from etils import epath
from jax.experimental import multihost_utils

from jaxgan.io import cache, files, storage, storage_errors
from jaxgan.metrics.generative.measure import Arrays

# Raise this whenever the same images and settings would give another summary.
FORMAT_VERSION = 2

_CHECKSUM_BYTES = 32  # A file starts with the SHA-256 of its key and the safetensors after it.
_log = logging.getLogger(__name__)


def cached_summary(
    folder: epath.PathLike, key: dict[str, Any], compute: Callable[[], Arrays], shared: bool = False
) -> Arrays:
    """What `compute` gave for this key. Every host must call it.

    `shared` says that the hosts see one folder, in which only the first of them writes.
    """
    key_json = json.dumps({"format_version": FORMAT_VERSION, **key}, sort_keys=True).encode()
    path = f"{folder}/{hashlib.sha256(key_json).hexdigest()[:32]}.bin"
    stored = _read(path, key_json)
    # Computing needs all the hosts, so one that has the file must join in if another lacks it.
    if multihost_utils.process_allgather(np.array(bool(stored))).all():
        return stored
    summary = compute()
    if not shared or jax.process_index() == 0:
        _write(path, key_json, summary)
    return summary


def _read(path: str, key_json: bytes) -> Arrays:
    """Empty unless the file is whole and was made for this key."""
    try:
        if not storage_errors.retried(lambda: storage.exists(path)):
            return {}
        whole = storage_errors.retried(lambda: storage.read(path))
    except OSError:
        return {}
    checksum, content = whole[:_CHECKSUM_BYTES], whole[_CHECKSUM_BYTES:]
    if checksum != _checksum(key_json, content):
        _log.warning("%s is damaged. Computing the real images' statistics again.", path)
        return {}
    cache.mark_used(path)
    return safetensors.numpy.load(content)


def _write(path: str, key_json: bytes, summary: Arrays) -> None:
    # safetensors copies memory as it lies, whatever the strides.
    content = safetensors.numpy.save({k: np.asarray(x, order="C") for k, x in summary.items()})
    whole = _checksum(key_json, content) + content
    try:
        storage_errors.retried(lambda: files.write_bytes(path, whole))
    except OSError as error:
        _log.warning("Cannot keep the real images' statistics in %s: %s.", path, error.strerror)


def _checksum(key_json: bytes, content: bytes) -> bytes:
    digest = hashlib.sha256(key_json)
    digest.update(content)
    return digest.digest()

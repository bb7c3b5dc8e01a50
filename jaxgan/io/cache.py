"""Keeping the local cache small: what is unused or was left by a killed process is removed."""

import contextlib
import os
import pathlib
import shutil
import time

from jaxgan.io import files

_UNUSED_SECONDS = 30 * 24 * 3600
_ABANDONED_SECONDS = 3600  # A file that is being written is never this old.


def tidied(name: str) -> pathlib.Path:
    """`files.cache_folder`, for a folder whose entries are marked whenever they are used."""
    folder = files.cache_folder(name)
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):  # Another process may be tidying too.
            limit = _ABANDONED_SECONDS if entry.suffix == ".partial" else _UNUSED_SECONDS
            if time.time() - entry.stat().st_mtime > limit:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    return folder


def mark_used(entry: str | os.PathLike[str]) -> None:
    with contextlib.suppress(OSError):  # The cache may be read-only.
        os.utime(entry)

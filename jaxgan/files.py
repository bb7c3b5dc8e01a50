"""Writing files, local or on gs://, so that none is ever seen half written."""

import contextlib
import json
import os
import pathlib
import uuid
from collections.abc import Iterator
from typing import Any

from etils import epath

from jaxgan.errors import UserError


def cache_folder(name: str) -> pathlib.Path:
    """A local folder for what can be made again: under $JAXGAN_CACHE, or ~/.cache/jaxgan."""
    user_cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    folder = pathlib.Path(os.environ.get("JAXGAN_CACHE") or user_cache / "jaxgan") / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot create {folder}: {error.strerror}. Set JAXGAN_CACHE to a writable folder."
        ) from error
    return folder


def is_remote(path: epath.PathLike) -> bool:
    return os.fspath(path).startswith("gs://")


@contextlib.contextmanager
def replacing(path: epath.PathLike) -> Iterator[epath.Path]:
    """Yields a scratch path, which takes the place of `path` only if the block succeeds."""
    target = epath.Path(path)
    if not is_remote(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        scratch.replace(target)
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise


def write_bytes(path: epath.PathLike, content: bytes) -> None:
    if is_remote(path):
        epath.Path(path).write_bytes(content)  # An upload is atomic already.
        return
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: epath.PathLike, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2) + "\n").encode())

"""Files, local or on gs://, written so that none is ever seen half written."""

import contextlib
import fnmatch
import glob
import io
import json
import os
import pathlib
import uuid
from collections.abc import Iterator
from typing import IO, Any, Self

from etils import epath
from etils.epath import gpath

from jaxgan.errors import UserError
from jaxgan.io import storage_errors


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
def atomic_write(path: epath.PathLike) -> Iterator[epath.Path]:
    """Yields a scratch path, which takes the place of `path` only if the block succeeds."""
    target = epath.Path(path)
    if not is_remote(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        scratch.replace(target)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno:  # A full disk's error names no file.
            error.filename = error.filename or str(target)
        scratch.unlink(missing_ok=True)
        raise


def remove_partial(path: epath.Path) -> None:
    """Removes what an `atomic_write` of `path` left when its process was killed."""
    for scratch in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):
        scratch.unlink(missing_ok=True)


def write_bytes(path: epath.PathLike, content: bytes) -> None:
    if is_remote(path):
        epath.Path(path).write_bytes(content)  # An upload is atomic already.
        storage_errors.note_use(path)
        return
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: epath.PathLike, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2) + "\n").encode())


def read_if_present(path: epath.PathLike) -> bytes | None:
    path = epath.Path(path)
    try:
        return path.read_bytes()
    except Exception:  # Each storage client has its own type for a missing file.
        if path.exists():
            raise
        return None


class _LiteralPath(gpath.PosixGPath):
    """epath's `glob` takes the folder's own name for a pattern, and finds nothing in run[1].

    Orbax globs for each host's part of a checkpoint, and would commit one with no parts.
    """

    def glob(self, pattern: str) -> Iterator[Self]:
        if "/" in pattern or not glob.has_magic(str(self)):
            return super().glob(pattern)
        entries = self.iterdir() if self.is_dir() else ()
        return (each for each in entries if fnmatch.fnmatchcase(each.name, pattern))


def absolute(path: epath.PathLike) -> epath.Path:
    """Orbax refuses relative paths, and a shell leaves the ~ of --flag=~/folder as it is."""
    return _LiteralPath(path if is_remote(path) else os.path.abspath(os.path.expanduser(path)))


class AppendOnly(io.RawIOBase):
    """Tells `zipfile` not to seek, since a file on gs:// says that it is seekable but is not."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, content: Any) -> int:
        self._file.write(bytes(content))
        return len(content)

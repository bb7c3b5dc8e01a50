"""Listing and reading files by name, local or on gs://. Only gs:// loads TensorFlow.

epath cannot do this for data: its listings do not tell folders from files, its times are whole
seconds, it refuses `**`, and its `stat` fails on a file whose owner has no account on this machine.
"""

import contextlib
import glob
import json
import os
import posixpath
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from jaxgan.errors import UserError
from jaxgan.io import storage_errors
from jaxgan.io.files import is_remote

_IGNORED = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
_IGNORED |= {"lost+found", "thumbs.db", "desktop.ini", "icon\r"}
_GFILE_REQUEST_BYTES = 2**19
_REQUEST_BYTES = 2**24


class Stamp(NamedTuple):
    """What changes when a file is rewritten."""

    size: int
    modified: int


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile


def is_ignored(name: str) -> bool:
    """Whether an operating system, an archiver or a notebook left this file or folder."""
    return name.startswith(".") or name.lower() in _IGNORED


def absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.abspath(os.path.expanduser(path))


def exists(path: str) -> bool:
    return _gfile().exists(path) if is_remote(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    if not is_remote(path):
        return os.path.isdir(path)
    import tensorflow as tf

    try:
        return tf.io.gfile.stat(path).is_directory  # `isdir` would take an outage for a no.
    except tf.errors.NotFoundError:
        return False


def parent(path: str) -> str:
    """The folder above; a bucket is its own parent."""
    if is_remote(path):
        return path if path.count("/") == 2 else posixpath.dirname(path)
    return os.path.dirname(os.path.abspath(path))


def children(folder: str) -> list[str]:
    """Names in `folder`, sorted and without ignored ones. Those of folders end in a slash."""
    if is_remote(folder):
        names = _gfile().listdir(folder)
    else:
        try:
            with os.scandir(folder) as entries:
                names = [entry.name + "/" * entry.is_dir() for entry in entries]
        except OSError as error:
            raise _unreadable(folder, error) from error
    return sorted(name for name in names if name.strip("/") and not is_ignored(name.rstrip("/")))


def walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file below `folder`. Links are followed, except those that lead back up."""
    place = folder if is_remote(folder) else os.path.realpath(folder)
    if place in above:
        return
    prefix = posixpath.join(folder, "")
    for name in children(folder):
        if name.endswith("/"):
            yield from walk(prefix + name[:-1], (*above, place))
        else:
            yield prefix + name


def matching(pattern: str) -> list[str]:
    """The files that a glob matches, and those inside the local folders that it matches."""
    if is_remote(pattern):
        found = _gfile().glob(pattern)
    else:
        found = [path.rstrip("/") for path in glob.glob(pattern, recursive=True)]
    fixed = next(i for i, part in enumerate(pattern.split("/")) if glob.has_magic(part))
    files: set[str] = set()
    for path in found:
        if not any(map(is_ignored, path.split("/")[fixed:])):
            # Asking a bucket about every match is slow, and a name with a dot is seldom a folder.
            surely_file = is_remote(path) and "." in posixpath.basename(path)
            files.update(walk(path) if not surely_file and is_folder(path) else [path])
    return sorted(files)


@contextlib.contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    if is_remote(path):
        with _gfile().GFile(path, "rb") as remote:
            yield remote
        return
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise _unreadable(path, error) from error


def read(path: str, limit: int = -1) -> bytes:
    if limit < 0 and is_remote(path):
        return b"".join(chunks(path, _REQUEST_BYTES))
    with opened(path) as file:
        return file.read(limit)


def read_json(path: str) -> dict[str, Any]:
    content = read(path)
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError) as error:
        problem = placeholder_problem(content) or "is damaged. Copy or prepare it again"
        raise UserError(f"{path} {problem}.") from error


def chunks(path: str, size: int) -> Iterator[bytes]:
    """The whole file, in pieces of at most `size` bytes."""
    total = stamp(path).size if is_remote(path) else 0
    if total <= _GFILE_REQUEST_BYTES:
        with opened(path) as file:
            yield from iter(lambda: file.read(size), b"")
        return
    import tensorflow as tf

    # gfile's requests are small. This reader's are not, but it takes only equal pieces.
    size = min(size, total)
    if odd := total % size:
        head = tf.data.FixedLengthRecordDataset(path, odd, 0, total - odd, buffer_size=odd)
        yield next(head.as_numpy_iterator())
    pieces = tf.data.FixedLengthRecordDataset(path, size, odd, buffer_size=_REQUEST_BYTES)
    yield from pieces.as_numpy_iterator()


def stamp(path: str) -> Stamp:
    if is_remote(path):
        remote = _gfile().stat(path)
        storage_errors.note_use(path)
        return Stamp(remote.length, remote.mtime_nsec)
    try:
        local = os.stat(path)
    except OSError as error:
        raise _unreadable(path, error) from error
    return Stamp(local.st_size, local.st_mtime_ns)


def version(path: str) -> tuple[int, ...]:
    """Like `stamp`, but it also shows a rewrite that kept the size and the date."""
    if is_remote(path):
        return stamp(path)
    try:
        local = os.stat(path)
    except OSError as error:
        raise _unreadable(path, error) from error
    return local.st_size, local.st_mtime_ns, local.st_ctime_ns


def is_lfs_pointer(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs")


def placeholder_problem(head: bytes) -> str:
    """Why a file that starts like this holds no data at all, or an empty string."""
    if not head:
        return "is empty. Copy or download it again"
    if is_lfs_pointer(head):
        return "is a Git LFS pointer, not the file itself. Run `git lfs pull`"
    if head[:64].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "is a web page, saved by a failed download. Download it again"
    return ""


def _unreadable(path: str, error: OSError) -> UserError:
    return UserError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.")

"""Where a command's --out may go. It replaces an earlier output, but no input or part of a run."""

import contextlib
import glob
import hashlib
import os
import pathlib
import posixpath
import re
from collections.abc import Iterable, Iterator

from etils import epath

from jaxgan.errors import UserError
from jaxgan.io import files, inputs, storage

# Each key is a file that marks its folder as a run, an export or a pack. Its value is a word that
# the file must hold, and a regex for the names that jaxgan uses below that folder.
_PARTS = {
    "config.json": (
        b'"jaxgan_version"',
        r"(config|score)\.json|metrics\.jsonl|model\.(safetensors|stablehlo|tflite)|\w+\.pb"
        r"|\.claim|\.metrics\.lock|(.*/)?events\.out\..*|best|samples(/\w+_\d{7,}\.(png|txt))?"
        r"|(checkpoints|compiled|downloads|statistics|plugins|variables|assets)(/.*)?",
    ),
    "jaxgan_pack.json": (
        b'"finished"',
        r"(jaxgan_pack|dataset_info|features)\.json|.*\.labels\.txt|.*\.tfrecord-.*",
    ),
}
_UNFINISHED = ".jaxgan-unfinished"


def check_file(out: epath.PathLike, sources: Iterable[str] = ()) -> None:
    """Refuses a file that must not be written. `sources` are as `inputs.of_config` gives them."""
    path = storage.absolute(os.fspath(out))
    check_not_in_run(out)
    if not storage.exists(path):
        return
    if storage.is_folder(path):
        raise UserError(f"{out} is a folder. Give --out the name of a file.")
    if not files.is_remote(path) and _is_special(path):
        raise UserError(f"{out} is a device or a pipe. Give --out the name of an ordinary file.")
    receipt = _receipt(path)
    earlier_output = bool(receipt and receipt.exists())
    for source in sources:
        if earlier_output:  # It may lie in a source's folder, but is an input once it is named.
            is_input = inputs.resolved(source) == inputs.resolved(path)
        else:
            is_input = any(inputs.holds(name, path) for name in _possible_paths(source, path))
        if is_input:
            raise UserError(f"{out} is an input, from {source}. Choose another --out.")
    if inputs.resolved(path).endswith(".py") and not earlier_output:
        raise UserError(f"{out} is a config or other code. Choose another --out.")


def write_file(out: epath.PathLike, content: bytes) -> None:
    """Writes a file that `check_file` has accepted."""
    files.write_bytes(files.absolute(out), content)
    remember(out)


def remember(out: epath.PathLike) -> None:
    """Records that this file is an output, which may be replaced for as long as it is unchanged."""
    if receipt := _receipt(storage.absolute(os.fspath(out))):
        with contextlib.suppress(OSError):  # Without a receipt, `check_file` is only stricter.
            receipt.touch()


def check_not_in_run(out: epath.PathLike) -> None:
    """Refuses a path that a run, an export or a pack uses. Other names in there are free."""
    for path in dict.fromkeys([storage.absolute(os.fspath(out)), inputs.resolved(os.fspath(out))]):
        for folder in _folders_above(path):
            for name, (word, parts) in _PARTS.items():
                is_part = re.fullmatch(parts, path.removeprefix(folder).lstrip("/"))
                if is_part and word in (files.read_if_present(f"{folder}/{name}") or b""):
                    raise UserError(
                        f"{out} is a part of the run, export or pack in {folder}. "
                        "Choose another --out."
                    )


def check_folder(out: epath.PathLike, own: str) -> None:
    """Accepts an empty folder, or what a killed command left: files that match the regex `own`."""
    folder = storage.absolute(os.fspath(out))
    check_not_in_run(out)
    if not storage.exists(folder):
        return
    if storage.is_folder(folder):
        # A config.json is written last, so with one the folder is whole.
        unfinished = storage.exists(f"{folder}/{_UNFINISHED}")
        names = (path.removeprefix(f"{folder}/") for path in storage.walk(folder))
        if all(unfinished and name != "config.json" and re.fullmatch(own, name) for name in names):
            return
    raise UserError(f"{out} is not empty, and nothing is overwritten. Name a new folder.")


@contextlib.contextmanager
def filling(out: epath.PathLike, own: str) -> Iterator[None]:
    """The block writes files that match `own` in `out`. After a failure it can be run again."""
    check_folder(out, own)
    folder = files.absolute(out)
    existed = folder.exists()
    _remove(folder, own)
    try:
        files.write_bytes(folder / _UNFINISHED, b"")
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # The marker stays, and the next try clears up.
            _remove(folder, own)
            (folder / _UNFINISHED).unlink(missing_ok=True)
            if not existed:
                folder.rmdir()
        raise
    (folder / _UNFINISHED).unlink()


def _remove(folder: epath.Path, own: str, below: str = "") -> None:
    """Removes the files that match `own`, and the folders that this leaves empty."""
    for path in list(folder.iterdir()) if folder.exists() else ():
        if re.fullmatch(rf"{own}|(.*/)?\..*\.partial", below + path.name) and not path.is_dir():
            path.unlink()
        elif not storage.is_ignored(path.name) and path.is_dir() and not os.path.islink(path):
            _remove(path, own, f"{below}{path.name}/")
            if path.exists() and not any(path.iterdir()):
                path.rmtree()


def _is_special(path: str) -> bool:
    """Whether it is a device or a pipe. /dev/stdout counts even if it leads to a regular file."""
    folder = os.path.realpath(os.path.dirname(path))
    return not os.path.isfile(path) or folder == "/dev" or folder.startswith("/proc/")


def _possible_paths(source: str, path: str) -> list[str]:
    """Where a relative source may be, since a run stores it without its working directory."""
    tail = re.sub(r"^(\.\./)+", "", posixpath.normpath(source))
    first = tail.partition("/")[0]
    if "://" in source or first in ("", ".", "..", "~") or glob.has_magic(first):
        return [source]
    return [source, *(f"{folder}/{tail}" for folder in _folders_above(path))]


def _folders_above(path: str) -> Iterator[str]:
    while (folder := storage.parent(path)) != path:
        yield folder.rstrip("/")
        path = folder


def _receipt(path: str) -> pathlib.Path | None:
    """An empty file in the cache, named for this very version of `path`."""
    version = os.fsencode(f"{inputs.resolved(path)} {tuple(storage.stamp(path))}")
    try:
        return files.cache_folder("outputs") / hashlib.sha256(version).hexdigest()[:32]
    except UserError:
        return None

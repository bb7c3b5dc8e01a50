"""Where an output may go: never into a source or a run, and not over a stranger's file unasked."""

import contextlib
import hashlib
import os
import pathlib
import re
import tempfile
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
        r"|\.claim|\.metrics\.lock|(.*/)?events\.out\..*|samples(/\w+_\d{7,}\.(png|txt))?"
        r"|(best(-[0-9a-f]{8})?|checkpoints|compiled|downloads|starts|statistics)(/.*)?"
        r"|(plugins|variables|assets)(/.*)?",
    ),
    "jaxgan_pack.json": (
        b'"finished"',
        r"(jaxgan_pack|dataset_info|features)\.json|.*\.labels\.txt|.*\.tfrecord-.*",
    ),
}
_UNFINISHED = ".jaxgan-unfinished"


def check_file(out: epath.PathLike, sources: Iterable[str] = (), overwrite: bool = False) -> None:
    """Refuses a file that must not or cannot be written. Call it before the work.

    `sources` are as `inputs.of_config` gives them. `overwrite` allows another program's file.
    """
    path, sources = storage.absolute(os.fspath(out)), list(sources)
    exists = storage.exists(path)
    if exists and storage.is_folder(path):
        raise UserError(f"{out} is a folder. Give --out the name of a file.")
    if exists and not files.is_remote(path) and _is_special(path):
        raise UserError(f"{out} is a device or a pipe. Give --out the name of an ordinary file.")
    _check_apart(out, sources)
    receipt = _receipt(path) if exists else None
    if exists and not (receipt and receipt.exists()):
        for source in sources:
            if inputs.holds(source, path):
                raise UserError(f"{out} is an input, from {source}. Choose another --out.")
        if not overwrite:
            raise UserError(
                f"{out} exists, and jaxgan does not know it as an output of its own. Choose "
                "another --out, or add --overwrite to replace it."
            )
    _try_writing(out, storage.parent(path))
    files.remove_partial(files.absolute(path))


def write_file(out: epath.PathLike, content: bytes) -> None:
    """Writes a file that `check_file` has accepted."""
    files.write_bytes(files.absolute(out), content)
    remember(out)


def remember(out: epath.PathLike) -> None:
    """Records that this file is an output, which may be replaced for as long as it is unchanged."""
    if receipt := _receipt(storage.absolute(os.fspath(out))):
        with contextlib.suppress(OSError):  # Then replacing the file later takes --overwrite.
            receipt.touch()


def is_run(folder: str) -> bool:
    """Whether `folder` is a workdir or an export."""
    return _is_marked(folder, "config.json")


def owner_of(out: epath.PathLike) -> str:
    """The run, export or pack that uses this path, if any. Other names in there are free."""
    for path in dict.fromkeys([storage.absolute(os.fspath(out)), inputs.resolved(os.fspath(out))]):
        for folder in _folders_above(path):
            for name, (_, parts) in _PARTS.items():
                is_part = re.fullmatch(parts, path.removeprefix(folder).lstrip("/"))
                if is_part and _is_marked(folder, name):
                    return folder
    return ""


def check_place(out: epath.PathLike, sources: Iterable[str] = ()) -> None:
    """Refuses a folder in which no output must or can be written. Call it before the work."""
    _check_apart(out, sources, "/output.png")
    _try_writing(out, storage.absolute(os.fspath(out)))


def check_folder(out: epath.PathLike, own: str, sources: Iterable[str] = ()) -> None:
    """Accepts an empty folder, or what a killed command left: files that match the regex `own`."""
    _require_empty(out, own)
    check_place(out, sources)


def _is_marked(folder: str, name: str) -> bool:
    return _PARTS[name][0] in (files.read_if_present(f"{folder}/{name}") or b"")


def _check_apart(out: epath.PathLike, sources: Iterable[str], below: str = "") -> None:
    if owner := owner_of(out):
        raise UserError(
            f"{out} is a part of the run, export or pack in {owner}. Choose another --out."
        )
    for source in sources:
        if inputs.resolved(source) == inputs.resolved(os.fspath(out)):
            raise UserError(f"{out} is an input, from {source}. Choose another --out.")
        if inputs.covers(source, os.fspath(out) + below):
            raise UserError(
                f"{out} is inside the source {source}, where it would be read as an input. Choose "
                "an --out outside it."
            )


def _try_writing(out: epath.PathLike, folder: str) -> None:
    """Writes in `folder`, or in the nearest that exists above it, and leaves nothing behind."""
    if files.is_remote(folder):
        probe = epath.Path(folder) / f".jaxgan-probe-{os.getpid()}"
        files.write_bytes(probe, b"")
        probe.unlink()
        return
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(
            f"Cannot write {out}, in {folder}: {error.strerror}. Choose another --out."
        ) from error


def _require_empty(out: epath.PathLike, own: str) -> None:
    folder = storage.absolute(os.fspath(out))
    _check_apart(out, ())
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
    _require_empty(out, own)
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

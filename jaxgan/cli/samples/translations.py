"""Reading pictures at their own sizes, and writing their translations under their own names."""

import collections
import contextlib
import io
import posixpath
import zipfile
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxgan.data import parallel
from jaxgan.data.images import notices
from jaxgan.data.images.decoding import StoredImage
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.records.file_kinds import without_suffix
from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, outputs, storage
from jaxgan.training.cluster import hosts

_SUFFIXES = {".png": "png", ".jpg": "jpg", ".jpeg": "jpg"}
_JPEG_QUALITY = 95
_PIXELS_IN_FLIGHT = 2**24  # Of the pictures that are being decoded, and of those being encoded.


def at_their_sizes(source: ImageSource, channels: int) -> Iterator[np.ndarray]:
    notices.announce_transparency(source, Preprocess(1, channels), can_keep=False)

    def decode(example: tuple[StoredImage, list[int]]) -> np.ndarray:
        stored, (height, width) = example
        return source.own(Preprocess((height, width), channels))(stored)

    sizes = source.pictures[["height", "width"]].tolist()
    return _in_threads(
        decode, zip(source.reader.read(source.positions), sizes, strict=True), source
    )


def format_for(out: str, named: str | None, has_alpha: bool) -> str:
    """`out` decides it if it names one picture."""
    kind = _SUFFIXES.get(_suffix(out)) or named or "png"
    if named and named != kind:
        raise UserError(f"--out is {out}, but --format is {named}. Drop --format.")
    if kind == "jpg" and has_alpha:
        raise UserError("This model's pictures have transparency, which JPEG lacks. Use png.")
    return kind


def write(
    out: str,
    source: ImageSource,
    results: Iterator[np.ndarray],
    kind: str,
    read: Sequence[str],
    overwrite: bool,
) -> None:
    """Checks `out` before it takes a result. `read` is what must not be written over or into."""
    names = _names(source, kind)
    hosts.run_on_first(lambda: _check(out, names, read, overwrite))
    if not hosts.is_first():
        collections.deque(results, maxlen=0)  # Translating needs every host's devices.
        return
    contents = _in_threads(lambda picture: _encoded(picture, kind), results, source)
    with _writer(out) as put, progress_bar("Translating", len(names), "pictures") as bar:
        for name, content in zip(names, contents, strict=True):
            put(name, content)
            bar.update()


def _names(source: ImageSource, kind: str) -> list[str]:
    """A record's id may be any text, so no part of it may lead out of the folder."""
    parts = (
        without_suffix(each).replace("\\", "_").replace("\0", "_").split("/")
        for each in source.ids()
    )
    names = ["/".join(x if x.strip(".") else "_" for x in each) + f".{kind}" for each in parts]
    if twice := [
        name for name, count in collections.Counter(map(str.lower, names)).items() if count > 1
    ]:
        raise UserError(
            f"Several pictures of {source.name} would be written as {twice[0]}. Rename them."
        )
    return names


def _check(out: str, names: list[str], read: Sequence[str], overwrite: bool) -> None:
    if _suffix(out) in _SUFFIXES and len(names) > 1:
        raise UserError(
            f"--out names one picture, but there are {len(names):,}. Name a folder or a .zip."
        )
    if _suffix(out) in (".zip", *_SUFFIXES):
        outputs.check_file(out, read, overwrite)
        return
    folder = storage.absolute(out)
    if storage.exists(folder) and not storage.is_folder(folder):
        raise UserError(f"{out} is a file. Name a folder, a .zip, a .png or a .jpg.")
    outputs.check_place(out, read)
    present = set(storage.walk(folder)) if storage.exists(folder) else set()
    for path in present.intersection(f"{folder}/{name}" for name in names):
        outputs.check_file(path, read, overwrite)


@contextlib.contextmanager
def _writer(out: str) -> Iterator[Callable[[str, bytes], None]]:
    if _suffix(out) != ".zip":
        is_file = _suffix(out) in _SUFFIXES
        yield lambda name, content: outputs.write_file(out if is_file else f"{out}/{name}", content)
        return
    with (
        files.atomic_write(files.absolute(out)) as scratch,
        scratch.open("wb") as file,
        zipfile.ZipFile(files.AppendOnly(file) if files.is_remote(out) else file, "w") as archive,
    ):
        yield archive.writestr
    outputs.remember(out)


def _encoded(picture: np.ndarray, kind: str) -> bytes:
    if kind == "png":
        return pictures.encode_png(picture)
    pictures.to_pillow(picture).save(buffer := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return buffer.getvalue()


def _in_threads(function: Callable, items: Iterator, source: ImageSource) -> Iterator:
    largest = (source.pictures["height"].astype(int) * source.pictures["width"]).max()
    ahead = min(_PIXELS_IN_FLIGHT // int(largest), parallel.cpu_threads())
    return parallel.map_ahead(function, items, threads=max(ahead, 1), ahead=ahead)


def _suffix(out: str) -> str:
    return posixpath.splitext(out)[1].lower()

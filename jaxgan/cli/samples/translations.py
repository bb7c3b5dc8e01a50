"""Reading pictures at their own sizes, and writing their translations under their own names."""

import collections
import contextlib
import posixpath
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxgan.cli.samples import writing
from jaxgan.data import parallel
from jaxgan.data.images import decoding, notices
from jaxgan.data.images.decoding import StoredImage
from jaxgan.data.images.deep_pixels import Range
from jaxgan.data.images.image_source import ImageSource
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.records.file_kinds import without_suffix
from jaxgan.display import pictures
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, outputs, storage
from jaxgan.training.cluster import hosts

_DEEP = 0, 65535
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


def as_they_are(source: ImageSource, kind: str) -> Iterator[np.ndarray]:
    """Each with its own channels and its 16 bits, as far as a file of this kind can hold them."""
    if kind == "jpg":
        notices.announce_transparency(source, Preprocess(1, 3), can_keep=False)

    def decode(example: tuple[StoredImage, np.void]) -> np.ndarray:
        stored, picture = example
        values = decoding.deep_values(stored) if kind == "png" and not source.half else None
        if values is not None and values.dtype == np.uint16:
            return _rescaled(values, source.pixel_range or _DEEP, _DEEP)
        has_alpha = picture["transparent"] and kind == "png"
        channels = 4 if has_alpha else 1 if picture["grey"] else 3
        pixels = source.own(Preprocess((int(picture["height"]), int(picture["width"])), channels))(
            stored
        )
        return pixels[..., 2:] if has_alpha and picture["grey"] else pixels

    stored = source.reader.read(source.positions)
    return _in_threads(decode, zip(stored, source.pictures, strict=True), source)


def format_for(out: str, named: str | None, has_alpha: bool) -> str:
    """`out` decides it if it names one picture."""
    kind = pictures.KINDS.get(_suffix(out)) or named or "png"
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
    scale: int = 1,
) -> None:
    """Checks `out` before it takes a result. `read` is what must not be written over or into."""
    names = _names(source, kind)
    hosts.run_on_first(lambda: _check(out, names, read, overwrite))
    if not hosts.is_first():
        collections.deque(results, maxlen=0)  # Translating needs every host's devices.
        return
    contents = _in_threads(lambda picture: _encoded(picture, kind, source), results, source, scale)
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
    if _suffix(out) in pictures.KINDS and len(names) > 1:
        raise UserError(
            f"--out names one picture, but there are {len(names):,}. Name a folder or a .zip."
        )
    if _suffix(out) in (".zip", *pictures.KINDS):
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
        is_file = _suffix(out) in pictures.KINDS
        yield lambda name, content: outputs.write_file(out if is_file else f"{out}/{name}", content)
        return
    with writing.new_zip(files.absolute(out)) as archive:
        yield archive.writestr


def _rescaled(picture: np.ndarray, before: Range, after: Range) -> np.ndarray:
    """From one black and white to another. Alpha keeps its full range."""
    if before == after:
        return picture
    colours, alpha = np.split(picture, [3 if picture.shape[-1] > 2 else 1], axis=-1)
    colours = np.interp(colours, before, after).round().clip(*_DEEP).astype(np.uint16)
    return np.concatenate([colours, alpha], axis=-1)


def _encoded(picture: np.ndarray, kind: str, source: ImageSource) -> bytes:
    if picture.dtype == np.uint16:
        import cv2  # Pillow writes 16 bits only in grey.

        order = [[0], [0, 0, 0, 1], [2, 1, 0], [2, 1, 0, 3]][picture.shape[-1] - 1]
        picture = _rescaled(picture, _DEEP, source.pixel_range or _DEEP)
        return cv2.imencode(".png", picture[..., order])[1].tobytes()
    return pictures.encode(picture, kind)


def _in_threads(
    function: Callable, items: Iterator, source: ImageSource, scale: int = 1
) -> Iterator:
    largest = (source.pictures["height"].astype(int) * source.pictures["width"]).max()
    ahead = min(_PIXELS_IN_FLIGHT // int(largest * scale**2), parallel.cpu_threads())
    return parallel.map_ahead(function, items, threads=max(ahead, 1), ahead=ahead)


def _suffix(out: str) -> str:
    return posixpath.splitext(out)[1].lower()

"""Image files, in a folder for each class or in none."""

import functools
import hashlib
import os
import posixpath
import unicodedata
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, order, parallel, splits
from jaxgan.data.images.image_source import BatchRequest, ImageSource, Result, spread
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.io.files import is_remote

_FILES_IN_DIGEST = 32
_MOST_FILES_HASHED = 5000
_MOST_FILES_MEASURED = 100_000
_FILES_PER_WINDOW = 32
_REQUESTS_AT_ONCE = 64


class FileReader:
    def __init__(self, root: str, names: Sequence[str]) -> None:
        self._root = root
        self._names = names

    def read(self, positions: np.ndarray) -> Iterator[bytes]:
        return self._for_each(storage.read, positions)

    def batches(self, request: BatchRequest) -> Iterator[np.ndarray]:
        from jaxgan.data import pipeline  # These two load TensorFlow.
        from jaxgan.data.images import decoders

        positions, windows, preprocess, rows, _ = request
        planned = (
            {
                "path": np.array([os.fsencode(self.describe(n)) for n in positions[each]], object),
                "place": np.arange(len(each)),
                "position": positions[each],
            }
            for each in order.regroup(windows, _FILES_PER_WINDOW)
        )
        decode = decoders.with_pillow(preprocess, lambda _, content: content)
        ahead = 4 if is_remote(self._root) else 1
        return pipeline.batches(planned, pipeline.read_files, decode, rows=rows, ahead=ahead)

    @functools.cached_property
    def stamps_digest(self) -> str:
        """A hash that changes when a file is rewritten, and also when the folder is copied."""
        return hashlib.sha256(repr((self._root, self._names, self._stamps)).encode()).hexdigest()

    @functools.cached_property
    def contents_digest(self) -> str:
        """A hash of the files' contents or, in a large folder, sizes. A copy has the same."""
        if len(self._names) > _MOST_FILES_HASHED:
            sizes = np.array([stamp.size for stamp in self._stamps], "<i8")
            return hashlib.sha256(sizes.tobytes()).hexdigest()[:32]
        remembered = files.cache_folder("folder-digests") / self.stamps_digest
        if not remembered.exists():
            digest = hashlib.sha256()
            for content in self.read(np.arange(len(self._names))):
                digest.update(content)
            files.write_bytes(remembered, digest.hexdigest()[:32].encode())
        return remembered.read_text()

    @functools.cached_property
    def _stamps(self) -> list[storage.Stamp]:
        return list(self._for_each(storage.stamp, spread(len(self._names), _MOST_FILES_MEASURED)))

    def _for_each(
        self, function: Callable[[str], Result], positions: np.ndarray
    ) -> Iterator[Result]:
        paths = map(self.describe, positions.tolist())
        if not is_remote(self._root):
            return map(function, paths)
        at_once = _REQUESTS_AT_ONCE
        return parallel.map_ahead(function, paths, threads=at_once, ahead=at_once)

    def id(self, position: int) -> str:
        return _printable(self._names[position])

    def describe(self, position: int) -> str:
        return posixpath.join(self._root, self._names[position])


def open_files(
    name: str, root: str, paths: Sequence[str], data: ConfigDict, request: splits.Request
) -> ImageSource:
    """`paths` are relative to `root`."""
    # Composed, because macOS stores accents apart and would otherwise sort differently.
    parts = {file: unicodedata.normalize("NFC", _printable(file)).split("/") for file in paths}
    depth = 0
    while _is_wrapper(list(parts.values()), depth):
        depth += 1
    folders = {each[depth].lower() for each in parts.values() if len(each) > depth + 1}
    present = tuple(sorted(folders)) if _are_splits(folders) else ()
    split = request.choose(present, name)
    if split:
        parts = {file: each for file, each in parts.items() if each[depth].lower() == split}
        depth += 1
    names = sorted(parts, key=parts.__getitem__)
    below = [parts[file][depth:] for file in names]
    reader = FileReader(root, names)
    digest = hashlib.sha256("\0".join("/".join(each) for each in below).encode())
    for content in reader.read(spread(len(names), _FILES_IN_DIGEST)):
        digest.update(content)
    classes = _classes(below, data, name) if data.use_labels else labels.Classes()
    return ImageSource(
        name=name,
        layout="image files" + (" in a folder for each class" if classes.names else ""),
        reader=reader,
        positions=np.arange(len(names)),
        classes=classes,
        digest=digest.hexdigest(),
        split=split,
        splits=present,
    )


def _printable(name: str) -> str:
    """A name that is not UTF-8 keeps its odd bytes as escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _are_splits(folders: set[str]) -> bool:
    return folders <= set(splits.WORDS) or (
        "train" in folders and len(folders & {*splits.WORDS}) > 1
    )


def _is_wrapper(paths: list[list[str]], depth: int) -> bool:
    """Whether one folder holds all the others, as unpacking an archive tends to leave them."""
    return all(len(parts) > depth + 2 and parts[depth] == paths[0][depth] for parts in paths)


def _classes(paths: list[list[str]], data: ConfigDict, source: str) -> labels.Classes:
    loose = [parts[0] for parts in paths if len(parts) == 1]
    if len(loose) == len(paths):
        return labels.Classes()
    if loose:
        raise UserError(
            f"{source} has class folders, but also images in none: {labels.listed(loose, 3)}. "
            "Move those, or ignore the folders with --config.data.use_labels=False."
        )
    return labels.from_names([parts[0] for parts in paths], data, source)

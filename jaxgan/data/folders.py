"""Image files, in a folder for each class or in none."""

import hashlib
import os
import posixpath
import unicodedata
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, splits, storage
from jaxgan.data.image_source import ImageSource, spread
from jaxgan.errors import UserError
from jaxgan.files import is_remote

_FILES_IN_DIGEST = 32
_REQUESTS_AT_ONCE = 64


class FileReader:
    run_length = 1

    def __init__(self, root: str, names: Sequence[str]) -> None:
        self._root = root
        self._names = names

    def read(self, positions: np.ndarray) -> list[bytes]:
        paths = [self.describe(position) for position in positions]
        if not is_remote(self._root):
            return [storage.read(path) for path in paths]
        import tensorflow as tf

        files = tf.data.Dataset.from_tensor_slices(paths)
        contents = files.map(tf.io.read_file, num_parallel_calls=_REQUESTS_AT_ONCE)
        return list(contents.batch(len(paths)).get_single_element().numpy())

    def stamps(self) -> list[storage.Stamp]:
        """None from a bucket, where they would take as many requests as the images do."""
        local = () if is_remote(self._root) else range(len(self._names))
        return [storage.stamp(self.describe(position)) for position in local]

    def id(self, position: int) -> str:
        return _printable(self._names[position])

    def describe(self, position: int) -> str:
        return posixpath.join(self._root, self._names[position])


def open_files(
    name: str, root: str, files: Sequence[str], data: ConfigDict, request: splits.Request
) -> ImageSource:
    """`files` are paths below `root`."""
    # Composed, because macOS stores accents apart and would otherwise sort differently.
    parts = {file: unicodedata.normalize("NFC", _printable(file)).split("/") for file in files}
    depth = 0
    while _is_wrapper(list(parts.values()), depth):
        depth += 1
    folders = {each[depth].lower() for each in parts.values() if len(each) > depth + 1}
    split = request.choose(folders if _are_splits(folders) else (), name)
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

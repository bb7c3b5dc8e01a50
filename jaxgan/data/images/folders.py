"""Image files as a source: reading them, and taking a split from their table."""

import collections
import functools
import hashlib
import logging
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, order, parallel, splits
from jaxgan.data.conventions import folder_names, reading
from jaxgan.data.conventions.table import Label, Row, Table, printable
from jaxgan.data.images.image_source import BatchRequest, ImageSource, Result, spread
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.io.files import is_remote

_log = logging.getLogger(__name__)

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
        return printable(self._names[position])

    def describe(self, position: int) -> str:
        return posixpath.join(self._root, self._names[position])


def open_files(
    name: str,
    root: str,
    images: Sequence[str],
    others: Mapping[str, str],
    data: ConfigDict,
    request: splits.Request,
) -> ImageSource:
    """`images` are paths below `root`, and `others` maps the other files' names to whole paths."""
    table = reading.read(root, images, others, data, request.name)
    sizes = collections.Counter(row.split for row in table.rows)
    present = tuple(sorted(sizes.keys() - {""}))
    chosen = request.choose_several(present, name)
    rows = [row for row in table.rows if row.split in chosen]
    reader = FileReader(root, [row.file for row in rows])
    digest = hashlib.sha256("\0".join("/".join(row.parts) for row in rows).encode())
    for content in reader.read(spread(len(rows), _FILES_IN_DIGEST)):
        digest.update(content)
    rule = table.label_rules.get(chosen[0], "") if data.use_labels else ""
    if rule and rule != folder_names.CLASS_FOLDERS and request.purpose == "training":
        _log.info("%s has images %s.", name, rule)
    return ImageSource(
        name=name,
        layout=f"image files {rule}".strip(),
        reader=reader,
        positions=np.arange(len(rows)),
        classes=_classes(table, rows, data, name) if data.use_labels else labels.Classes(),
        digest=digest.hexdigest(),
        split="+".join(chosen),
        splits=present,
        split_sizes={split: sizes[split] for split in present},
        split_rule=table.split_rule,
        left_out=tuple(table.left_out),
        warnings=tuple(table.warnings),
    )


def _classes(table: Table, rows: Sequence[Row], data: ConfigDict, source: str) -> labels.Classes:
    found = [row.label for row in rows if row.label is not None]
    if not found:
        return labels.Classes()
    if loose := [printable(row.file) for row in rows if row.label is None]:
        raise UserError(
            f"{source} has class folders, but also images in none: {labels.listed(loose, 3)}. "
            "Move those, or ignore the folders with --config.data.use_labels=False."
        )
    if any(isinstance(row.label, tuple) and len(row.label) != 1 for row in table.rows):
        # Every split needs a flag for every class, so the classes are those of the whole table.
        every = {name for row in table.rows for name in _as_tuple(row.label or ())}
        return labels.from_lists(list(map(_as_tuple, found)), sorted(every), data, source)
    names = [_as_tuple(label)[0] for label in found]
    if rows[0].split in table.labelled_by_file:
        return labels.from_cells(names, data, source)
    return labels.from_names(names, data, source)


def _as_tuple(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label

"""Image files as a source: reading them, and taking a split from their table."""

import collections
import functools
import hashlib
import logging
import os
import posixpath
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import labels, order, parallel, scans, splits
from jaxgan.data.conventions import folder_names
from jaxgan.data.conventions.table import Row, Table, printable
from jaxgan.data.conventions.table_file import as_tuple
from jaxgan.data.images import survey
from jaxgan.data.images.image_source import BatchRequest, ImageSource, Result, spread
from jaxgan.io import storage
from jaxgan.io.files import is_remote

_log = logging.getLogger(__name__)

_FILES_PER_SCAN = 2048
_FILES_PER_WINDOW = 32
_REQUESTS_AT_ONCE = 64


class FileReader:
    def __init__(self, root: str, names: Sequence[str], index_dir: str = "") -> None:
        self._root, self._names, self._index_dir = posixpath.join(root, ""), names, index_dir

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
    def pictures(self) -> np.ndarray:
        # The names decide where parts end, so a new file has only its own part read again.
        marks = np.array([zlib.crc32(name.encode(errors="ignore")) for name in self._names])
        groups = np.split(
            np.arange(len(marks)), np.flatnonzero(marks[1:] % _FILES_PER_SCAN == 0) + 1
        )
        found = scans.scanned([*map(self._part, groups)], self._root.rstrip("/"), self._index_dir)
        return np.concatenate([each["pictures"] for each in found])

    def _part(self, positions: np.ndarray) -> scans.Part:
        versions = np.array(list(self._for_each(storage.version, positions)))
        names = "\0".join([self._root, *self._names[positions[0] : positions[-1] + 1]])

        def contents(report: Callable[[int], object]) -> Iterator[bytes]:
            for content in self.read(positions):
                report(len(content))
                yield content

        key = hashlib.sha256(os.fsencode(names) + versions.tobytes()).hexdigest()
        return scans.Part(
            key, int(versions[:, 0].sum()), lambda report: {"pictures": survey.of(contents(report))}
        )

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
        return self._root + self._names[position]


def open_table(name: str, table: Table, data: ConfigDict, request: splits.Request) -> ImageSource:
    sizes = collections.Counter(row.split for row in table.rows)
    present = tuple(sorted(sizes.keys() - {""}))
    chosen = request.choose_several(present, name)
    rows = [row for row in table.rows if row.split in chosen]
    reader = FileReader(table.root, [row.file for row in rows], data.index_dir)
    positions = np.arange(len(rows))
    names = hashlib.sha256("\0".join("/".join(row.parts) for row in rows).encode())

    def earlier_digest() -> str:
        digest = names.copy()
        digest.update(b"".join(reader.read(spread(len(positions), 32))))
        return digest.hexdigest()

    rule = table.label_rules.get(chosen[0], "") if data.use_labels else ""
    if rule and rule != folder_names.CLASS_FOLDERS and request.purpose == "training":
        _log.info("%s has images %s.", name, rule)
    return ImageSource(
        name=name,
        layout=f"image files {rule}".strip(),
        reader=reader,
        positions=positions,
        classes=_classes(table, rows, data, name) if data.use_labels else labels.Classes(),
        earlier_digest=earlier_digest,
        split="+".join(chosen),
        splits=present,
        split_sizes={split: sizes[split] for split in present},
        split_rule=table.split_rule,
        left_out=tuple(table.left_out),
        warnings=tuple(table.warnings),
        doubts=tuple(table.doubts),
    )


def _classes(table: Table, rows: Sequence[Row], data: ConfigDict, source: str) -> labels.Classes:
    found = [row.label for row in rows if row.label is not None]
    if len(found) < len(rows):
        return labels.Classes()
    if any(isinstance(row.label, tuple) and len(row.label) != 1 for row in table.rows):
        # Every split needs a flag for every class, so the classes are those of the whole table.
        every = {name for row in table.rows for name in as_tuple(row.label or ())}
        return labels.from_lists(list(map(as_tuple, found)), sorted(every), data, source)
    names = [as_tuple(label)[0] for label in found]
    if rows[0].split not in table.labelled_by_file:
        return labels.from_names(names, data, source)
    classes = labels.from_cells(names, data, source)
    has_order = table.class_order and not data.class_names_file
    return classes.renumbered(tuple(table.class_order), source) if has_order else classes

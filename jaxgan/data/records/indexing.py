"""Where each record starts and what it is labelled: found by one scan of a file, then kept.

An index is kept in the local cache and, where hosts share a folder for them, there too. Hosts
go through the files in different orders and look in that folder before each scan, so a pod
divides the first scan among its hosts without any messages.
"""

import dataclasses
import hashlib
import io
import itertools
import logging
import pathlib
import random
import threading
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from jaxgan.data import parallel, pipeline
from jaxgan.data.images import decoding
from jaxgan.data.records import containers, layouts
from jaxgan.data.records.containers import RecordFile
from jaxgan.data.records.layouts import Layout
from jaxgan.display.progress import progress_bar
from jaxgan.errors import UserError
from jaxgan.io import files, storage

_log = logging.getLogger(__name__)

_FORMAT = 2
_FILES_AT_ONCE = 8
_RECORDS_HASHED_AT_ONCE = 32


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    container: np.ndarray  # One string.
    offsets: np.ndarray  # Of each record, and of the end.
    checksums: np.ndarray  # CRC-32, from which the data's fingerprint is made.
    hashes: np.ndarray  # The kind that TensorFlow can check as it reads.
    headers: np.ndarray  # A row for each record, from `decoding.header`.
    labels: np.ndarray  # Of all records, end to end: integers, or names as bytes.
    label_counts: np.ndarray
    ids: np.ndarray  # Bytes; empty if records have no id.
    text_labels: np.ndarray  # The labels to which records give a name, and those names.
    texts: np.ndarray

    def __len__(self) -> int:
        return len(self.checksums)


class Indexer:
    def __init__(self, layout: Layout, shared_folder: str) -> None:
        self._layout = layout
        self._shared = shared_folder
        self._local = files.cache_folder("index")
        self._cannot_share = threading.Lock()  # A flag: the first refused write acquires it.
        self._told_of_scan = threading.Lock()

    def index_all(self, stamps: dict[str, storage.Stamp]) -> tuple[list[RecordFile], list[Index]]:
        paths = random.SystemRandom().sample(list(stamps), len(stamps))
        results = parallel.map_ahead(
            lambda path: self._index(path, stamps[path]),
            paths,
            threads=_FILES_AT_ONCE,
            ahead=len(paths),
        )
        with progress_bar("Indexing records", len(paths), "file", iterable=results) as done:
            by_path = {file.path: (file, index) for file, index in done}
        return [by_path[path][0] for path in stamps], [by_path[path][1] for path in stamps]

    def _index(self, path: str, stamp: storage.Stamp) -> tuple[RecordFile, Index]:
        name = self._name(path, stamp)
        local, shared = self._local / name, f"{self._shared}/{name}"
        index = _load(str(local))
        if index is None and self._shared and (index := _load(shared)) is not None:
            _save(local, index)
        if index is not None:
            return containers.open_file(path, stamp, index.container.item()), index
        if self._shared and files.is_remote(path) and self._told_of_scan.acquire(blocking=False):
            _log.info(
                "The records in %s have no index yet, so they are read whole, this once. Outside "
                "the bucket's region that is billed.",
                storage.parent(path),
            )
        file = containers.open_file(path, stamp)
        index = _scan(file, self._layout)
        _save(local, index)
        if self._shared and not self._cannot_share.locked():
            self._share(shared, index)
        return file, index

    def _name(self, path: str, stamp: storage.Stamp) -> str:
        layout = self._layout
        scanned = layout.image, layout.shape, layout.labels, layout.id, layout.text
        key = repr((_FORMAT, path, tuple(stamp), scanned))
        return hashlib.sha256(key.encode()).hexdigest()[:32] + ".npz"

    def _share(self, path: str, index: Index) -> None:
        try:
            _save(path, index)
        except (OSError, tf.errors.OpError):
            if self._cannot_share.acquire(blocking=False):
                _log.warning(
                    "Cannot write to %s, so every new host scans all the records once. "
                    "Set --config.data.index_dir to a folder that the hosts can write to.",
                    self._shared,
                )


def _load(path: str) -> Index | None:
    if not storage.exists(path):
        return None
    try:
        content = storage.read(path)
        with parallel.numpy_loading, np.load(io.BytesIO(content)) as arrays:
            return Index(**arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError):
        return None  # A damaged index is only made again.


def _save(path: str | pathlib.Path, index: Index) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **vars(index))
    files.write_bytes(path, buffer.getvalue())


def _scan(file: RecordFile, layout: Layout) -> Index:
    offsets, checksums, label_counts, ids = [0], [], [], []
    hashes, headers = [], []
    labels: list[Any] = []
    texts: dict[int, bytes] = {}
    needed = [key for key in (layout.image, *layout.labels, layout.id) if key]
    for number, (record, record_hash) in enumerate(_with_hashes(file.records())):
        features = layouts.parse(record, file.path)
        if absent := [key for key in needed if key not in features]:
            raise UserError(
                f"Record {number} of {file.path} lacks the feature {absent[0]!r}, which other "
                "records have. Name only files of one layout and one split."
            )
        offsets.append(offsets[-1] + len(record) + containers.FRAME_BYTES)
        checksums.append(zlib.crc32(record))
        hashes.append(record_hash)
        stored = features[layout.image].bytes_list.value
        headers.append(decoding.header(stored[0] if len(stored) == 1 and not layout.shape else b""))
        own = [value for key in layout.labels for value in layouts.values(features, key)]
        labels += own
        label_counts.append(len(own))
        if layout.id:
            ids.append(_as_bytes(layouts.values(features, layout.id)))
        if layout.text and own and (text := _as_bytes(layouts.values(features, layout.text))):
            texts[own[0]] = text
    # TensorFlow takes a file that ends inside a record's header for a whole one.
    if file.container != "ArrayRecord" and offsets[-1] != storage.stamp(file.seekable).size:
        raise file.damaged("cut off")
    return Index(
        container=np.array(file.container),
        offsets=np.array(offsets, np.int64),
        checksums=np.array(checksums, "<u4"),
        hashes=np.array(hashes, np.int64),
        headers=np.array(headers, np.uint16).reshape(-1, 4),
        labels=np.array(labels) if labels else np.empty(0, np.int64),
        label_counts=np.array(label_counts, np.int32),
        ids=np.array(ids, bytes),
        text_labels=np.array(list(texts), np.int64),
        texts=np.array(list(texts.values()), bytes),
    )


def _with_hashes(records: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
    while some := list(itertools.islice(records, _RECORDS_HASHED_AT_ONCE)):
        yield from zip(some, pipeline.hashes(some).numpy().tolist(), strict=True)


def _as_bytes(values: Sequence[Any]) -> bytes:
    return b" ".join(each if isinstance(each, bytes) else str(each).encode() for each in values)

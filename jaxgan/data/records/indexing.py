"""Where each record starts, and what its image and its label are: found by one scan of its file."""

import dataclasses
import functools
import itertools
import posixpath
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxgan.data import pipeline, scans
from jaxgan.data.images import survey
from jaxgan.data.images.decoding import StoredImage
from jaxgan.data.records import containers, layouts
from jaxgan.data.records.containers import RecordFile
from jaxgan.data.records.layouts import Layout
from jaxgan.errors import UserError
from jaxgan.io import storage

_RECORDS_HASHED_AT_ONCE = 32


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    container: np.ndarray  # One string.
    offsets: np.ndarray  # Of each record, and of the end.
    checksums: np.ndarray  # CRC-32.
    hashes: np.ndarray  # The kind that TensorFlow can check as it reads.
    pictures: np.ndarray  # A `survey.PICTURE` for each record.
    labels: np.ndarray  # Of all records, end to end: integers, or names as bytes.
    label_counts: np.ndarray
    ids: np.ndarray  # Bytes; empty if records have no id.
    text_labels: np.ndarray  # The labels to which records give a name, and those names.
    texts: np.ndarray

    def __len__(self) -> int:
        return len(self.checksums)


def index_all(
    stamps: dict[str, storage.Stamp], layout: Layout, index_dir: str
) -> tuple[list[RecordFile], list[Index]]:
    parts = [
        scans.Part(
            repr((path, stamp, layout)), stamp.size, functools.partial(_scan, path, stamp, layout)
        )
        for path, stamp in stamps.items()
    ]
    indexes = [
        Index(**each) for each in scans.scanned(parts, posixpath.dirname(min(stamps)), index_dir)
    ]
    files = [
        containers.open_file(path, stamp, index.container.item(), int(index.offsets[-1]))
        for (path, stamp), index in zip(stamps.items(), indexes, strict=True)
    ]
    return files, indexes


def _scan(
    path: str, stamp: storage.Stamp, layout: Layout, report: Callable[[int], object]
) -> scans.Arrays:
    file = containers.open_file(path, stamp)
    offsets, checksums, label_counts, ids = [0], [], [], []
    hashes: list[int] = []
    labels: list[Any] = []
    texts: dict[int, bytes] = {}
    needed = [key for key in (layout.image, *layout.labels, layout.id) if key]

    def note(record: bytes, record_hash: int) -> StoredImage:
        features = layouts.parse(record, file.path)
        if absent := [key for key in needed if key not in features]:
            raise UserError(
                f"Record {len(hashes)} of {file.path} lacks the feature {absent[0]!r}, which other "
                "records have. Name only files of one layout and one split."
            )
        image = layouts.image(features, layout, f"Record {len(hashes)} of {file.path}")
        report(len(record))
        offsets.append(offsets[-1] + len(record) + containers.FRAME_BYTES)
        checksums.append(zlib.crc32(record))
        hashes.append(record_hash)
        own = [value for key in layout.labels for value in layouts.values(features, key)]
        labels.extend(own)
        label_counts.append(len(own))
        if layout.id:
            ids.append(_as_bytes(layouts.values(features, layout.id)))
        if layout.text and own and (text := _as_bytes(layouts.values(features, layout.text))):
            texts[own[0]] = text
        return image

    pictures = survey.of(itertools.starmap(note, _with_hashes(file.records())))
    # TensorFlow takes a file that ends inside a record's header for a whole one.
    if file.container != "ArrayRecord" and offsets[-1] != storage.stamp(file.seekable).size:
        raise file.damaged("cut off")
    index = Index(
        container=np.array(file.container),
        offsets=np.array(offsets, np.int64),
        checksums=np.array(checksums, "<u4"),
        hashes=np.array(hashes, np.int64),
        pictures=pictures,
        labels=np.array(labels) if labels else np.empty(0, np.int64),
        label_counts=np.array(label_counts, np.int32),
        ids=np.array(ids, bytes),
        text_labels=np.array(list(texts), np.int64),
        texts=np.array(list(texts.values()), bytes),
    )
    return vars(index)


def _with_hashes(records: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
    while some := list(itertools.islice(records, _RECORDS_HASHED_AT_ONCE)):
        yield from zip(some, pipeline.hashes(some).numpy().tolist(), strict=True)


def _as_bytes(values: Sequence[Any]) -> bytes:
    return b" ".join(each if isinstance(each, bytes) else str(each).encode() for each in values)

"""One file of records: making it seekable, and going through it."""

import dataclasses
import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from jaxgan.data.records import file_kinds
from jaxgan.errors import UserError
from jaxgan.io import cache, files, storage

FRAME_BYTES = 16  # Around each TFRecord: its length and two checksums.

_CHUNK_BYTES = 16 * 2**20
_RECORDS_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class RecordFile:
    path: str
    stamp: storage.Stamp
    container: file_kinds.Container
    seekable: str  # `path` itself, or a local copy that allows random access.

    def records(self, buffer_bytes: int = _CHUNK_BYTES) -> Iterator[bytes]:
        """All of them in order, with their checksums verified."""
        if self.container == "ArrayRecord":
            count = self._array_reader().num_records()
            for first in range(0, count, _RECORDS_AT_ONCE):
                yield from self.array_records([*range(first, min(first + _RECORDS_AT_ONCE, count))])
            return
        dataset = tf.data.TFRecordDataset(os.fsencode(self.seekable), buffer_size=buffer_bytes)
        try:
            for batch in dataset.batch(_RECORDS_AT_ONCE):
                yield from batch.numpy()
        except tf.errors.DataLossError as error:
            how = "cut off" if "truncated" in error.message else "corrupt"
            offset = re.search(r"record at (\d+)", error.message)
            raise self.damaged(f"{how}, at byte {int(offset[1]):,}" if offset else how) from error

    def array_records(self, numbers: list[int]) -> list[bytes]:
        try:
            return self._array_reader().read(numbers)
        except RuntimeError as error:
            raise self.damaged("corrupt") from error

    def damaged(self, how: str) -> UserError:
        return UserError(f"{self.path} has a record that is {how}. Copy or write the file again.")

    def _array_reader(self) -> Any:
        try:
            from array_record.python.array_record_module import ArrayRecordReader
        except ImportError as error:
            raise UserError(
                f"{self.path} is an ArrayRecord file. Run `pip install array-record` to read it."
            ) from error
        reader = ArrayRecordReader(self.seekable, "readahead_buffer_size:0,max_parallelism:0")
        if not reader.ok():
            raise self.damaged("cut off or corrupt")
        return reader


def open_file(
    path: str, stamp: storage.Stamp, container: file_kinds.Container | None = None, size: int = 0
) -> RecordFile:
    """Unpacks a compressed file, or fetches a remote ArrayRecord, into the cache, once.

    `container` and `size`, which is that of the unpacked file, are given if they are known.
    """
    if not container:
        head = storage.read(path, file_kinds.HEAD_BYTES)
        container = file_kinds.container_of(head)
        if not container:
            unknown = "is not a TFRecord file, or its start is corrupt. Copy or write it again"
            raise UserError(f"{path} {storage.placeholder_problem(head) or unknown}.")
    if container == "TFRecord" or (container == "ArrayRecord" and not files.is_remote(path)):
        return RecordFile(path, stamp, container, path)
    copy = cache.tidied("records") / hashlib.sha256(repr((path, stamp)).encode()).hexdigest()
    file = RecordFile(path, stamp, container, str(copy))
    cache.mark_used(copy)
    expected = stamp.size if container == "ArrayRecord" else size
    if not copy.exists() or expected not in (0, copy.stat().st_size):
        with files.atomic_write(copy) as scratch, open(scratch, "wb") as output:
            for chunk in _plain_chunks(file):
                if shutil.disk_usage(copy.parent).free < len(chunk) + 2**28:
                    raise UserError(
                        f"{copy.parent} has no room for a seekable copy of {path}. "
                        "Set JAXGAN_CACHE to a larger disk, or train on `jaxgan pack`'s output."
                    )
                output.write(chunk)
    return file


def _plain_chunks(file: RecordFile) -> Iterator[bytes]:
    """TensorFlow's own reader would drop all zlib streams but the first, without an error."""
    if file.container == "ArrayRecord":
        yield from storage.chunks(file.path, _CHUNK_BYTES)
        return
    gzip_or_zlib = zlib.MAX_WBITS | 32
    stream = zlib.decompressobj(gzip_or_zlib)
    try:
        for chunk in storage.chunks(file.path, _CHUNK_BYTES):
            while chunk:
                if stream.eof:  # Files joined with `cat` hold several streams.
                    stream = zlib.decompressobj(gzip_or_zlib)
                yield stream.decompress(chunk, _CHUNK_BYTES)
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
        yield stream.flush()
    except zlib.error as error:
        raise file.damaged("corrupt") from error
    if not stream.eof:
        raise file.damaged("cut off")

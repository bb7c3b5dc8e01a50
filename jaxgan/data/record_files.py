"""One file of records: going through it, and reading runs from the middle of it."""

import dataclasses
import hashlib
import itertools
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from jaxgan import files
from jaxgan.data import file_kinds, storage
from jaxgan.errors import UserError

FRAME_BYTES = 16  # Around each TFRecord: its length and two checksums.

_HEADER_BYTES = 12
_CHUNK_BYTES = 8 * 2**20
_RECORDS_AT_ONCE = 16
_REQUESTS_AT_ONCE = 16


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
                yield from self.array_records(first, min(_RECORDS_AT_ONCE, count - first))
            return
        dataset = tf.data.TFRecordDataset(os.fsencode(self.seekable), buffer_size=buffer_bytes)
        try:
            for batch in dataset.batch(_RECORDS_AT_ONCE):
                yield from batch.numpy()
        except tf.errors.DataLossError as error:
            raise self.damaged("cut off" if "truncated" in error.message else "corrupt") from error

    def array_records(self, first: int, count: int) -> list[bytes]:
        try:
            return self._array_reader().read(list(range(first, first + count)))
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
    path: str, stamp: storage.Stamp, container: file_kinds.Container | None = None
) -> RecordFile:
    """Unpacks a compressed file, or fetches a remote ArrayRecord, into the cache, once."""
    if not container:
        head = storage.read(path, file_kinds.HEAD_BYTES)
        container = file_kinds.container_of(head)
        if not container:
            unknown = "is not a TFRecord file, or its start is corrupt. Copy or write it again"
            raise UserError(f"{path} {storage.placeholder_problem(head) or unknown}.")
    if container == "TFRecord" or (container == "ArrayRecord" and not files.is_remote(path)):
        return RecordFile(path, stamp, container, path)
    copy = files.cache_folder("records") / hashlib.sha256(repr((path, stamp)).encode()).hexdigest()
    file = RecordFile(path, stamp, container, str(copy))
    if not copy.exists():
        with files.replacing(copy) as scratch, open(scratch, "wb") as output:
            for chunk in _plain_chunks(file):
                if shutil.disk_usage(copy.parent).free < len(chunk) + 2**28:
                    raise UserError(
                        f"{copy.parent} has no room for a seekable copy of {path}. "
                        "Set JAXGAN_CACHE to a larger disk, or train on `jaxgan pack`'s output."
                    )
                output.write(chunk)
    return file


def _plain_chunks(file: RecordFile) -> Iterator[bytes]:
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


def read_runs(runs: Sequence[tuple[str, list[int]]]) -> Iterator[bytes]:
    """The records of TFRecord files, from each path's offsets: their starts, and the last's end.

    tf.data keeps many requests to a bucket under way. A disk is read directly, with fewer copies.
    """
    if all(files.is_remote(path) for path, _ in runs):
        spans = [(offsets[0], offsets[-1] - offsets[0], len(offsets) - 1) for _, offsets in runs]
        paths = [path for path, _ in runs]
        try:
            yield from _fetch_runs(tf.constant(paths), tf.constant(spans, tf.int64)).numpy()
        except (tf.errors.DataLossError, tf.errors.NotFoundError) as error:
            raise UserError(
                f"A file in {storage.parent(paths[0])} has changed or gone since it was opened. "
                "Let any writing finish, then start again."
            ) from error
        return
    for path, offsets in runs:
        if files.is_remote(path):  # Beside the local copies of compressed files.
            yield from read_runs([(path, offsets)])
            continue
        with storage.opened(path) as file:
            for start, end in itertools.pairwise(offsets):
                yield os.pread(file.fileno(), end - start - FRAME_BYTES, start + _HEADER_BYTES)


@tf.function(
    input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 3], tf.int64)],
    autograph=False,
)
def _fetch_runs(paths: tf.Tensor, runs: tf.Tensor) -> tf.Tensor:
    """Each run is a byte offset, a byte length and a count of records."""

    def read_run(path: tf.Tensor, run: tf.Tensor) -> tf.data.Dataset:
        # The public TFRecordDataset does not pass on this op's offsets.
        records = tf.raw_ops.TFRecordDatasetV2(
            filenames=path, compression_type="", buffer_size=run[1], byte_offsets=run[0]
        )
        dataset = tf.data.experimental.from_variant(records, tf.TensorSpec([], tf.string))
        return dataset.take(run[2]).batch(run[2])

    dataset = tf.data.Dataset.from_tensor_slices((paths, runs)).interleave(
        tf.autograph.experimental.do_not_convert(read_run),
        cycle_length=_REQUESTS_AT_ONCE,
        num_parallel_calls=_REQUESTS_AT_ONCE,
        deterministic=True,
    )
    return dataset.unbatch().batch(tf.reduce_sum(runs[:, 2])).get_single_element()

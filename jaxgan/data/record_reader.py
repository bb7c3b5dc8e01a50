"""Random access to the images in indexed record files, through tf.data."""

import os
import posixpath
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from ml_collections import ConfigDict

from jaxgan.data import arrays, record_files
from jaxgan.data.decoding import Stored
from jaxgan.data.record_files import RecordFile
from jaxgan.data.record_index import Index
from jaxgan.data.record_layout import Layout
from jaxgan.errors import UserError

_DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}


class RecordReader:
    def __init__(
        self,
        shards: Sequence[tuple[RecordFile, Index]],
        layout: Layout,
        data: ConfigDict,
        run_length: int,
    ) -> None:
        self.run_length = run_length
        self._shards = shards
        self._layout = layout
        self._data = data
        self._firsts = np.cumsum([0, *(len(index) for _, index in shards)])

    def read(self, positions: np.ndarray) -> list[Stored]:
        wanted, places = np.unique(positions, return_inverse=True)
        starts_run = (np.diff(wanted, prepend=-2) > 1) | np.isin(wanted, self._firsts)
        starts = np.flatnonzero(starts_run)
        counts = np.diff(starts, append=len(wanted))
        runs = list(zip(wanted[starts].tolist(), counts.tolist(), strict=True))
        try:
            images = self._images(self._records(runs))
            if len(images) == len(wanted):
                return [images[place] for place in places.tolist()]
        except (tf.errors.DataLossError, tf.errors.InvalidArgumentError, tf.errors.NotFoundError):
            pass
        raise self._blame(wanted)

    def id(self, position: int) -> str:
        _, index, number = self._locate(position)
        if self._layout.id:
            return index.ids[number].decode(errors="backslashreplace")
        return str(position)

    def describe(self, position: int) -> str:
        file, _, number = self._locate(position)
        known_as = f" ({self.id(position)})" if self._layout.id else ""
        return f"Record {number}{known_as} of {file.path}"

    def _locate(self, position: int) -> tuple[RecordFile, Index, int]:
        shard = int(self._firsts.searchsorted(position, side="right")) - 1
        return *self._shards[shard], position - int(self._firsts[shard])

    def _records(self, runs: list[tuple[int, int]]) -> tf.Tensor:
        located = [(*self._locate(first), count) for first, count in runs]
        if located[0][0].container == "ArrayRecord":
            each_run = (file.array_records(first, count) for file, _, first, count in located)
            return tf.constant([record for run in each_run for record in run])
        paths = [os.fsencode(file.seekable) for file, *_ in located]
        spans = [
            (index.offsets[first], index.offsets[first + count] - index.offsets[first], count)
            for _, index, first, count in located
        ]
        return record_files.read_runs(tf.constant(paths), np.array(spans, np.int64))

    def _images(self, records: tf.Tensor) -> Sequence[Stored]:
        key, shape = self._layout.image, self._layout.shape
        dtype = _DTYPES[self._layout.image_kind]
        feature = tf.io.FixedLenFeature(() if dtype == tf.string else shape, dtype)
        stored = tf.io.parse_example(records, {key: feature})[key]
        if not shape:
            return stored.numpy()
        if dtype == tf.string:
            stored = tf.reshape(tf.io.decode_raw(stored, tf.uint8), (len(records), *shape))
        folder = posixpath.dirname(self._shards[0][0].path)
        return list(arrays.to_bytes(stored.numpy(), self._data, f"{key!r} in {folder}"))

    def _blame(self, positions: np.ndarray) -> UserError:
        """Finds which of the records that could not be read together is at fault."""
        complaint = "cannot be read: the file has changed, or its images differ in shape or type"
        for position in positions.tolist():
            try:
                if len(self._images(self._records([(position, 1)]))):
                    continue
            except tf.errors.OpError:
                pass
            return UserError(f"{self.describe(position)} {complaint}. Check it and start again.")
        return UserError(f"{self.describe(int(positions[0]))} or a later one {complaint}.")

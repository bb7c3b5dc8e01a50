"""Reading the images of indexed record files."""

import functools
import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf
from ml_collections import ConfigDict

from jaxgan.data import order, pipeline
from jaxgan.data.images import decoders, deep_pixels
from jaxgan.data.images.decoding import StoredImage
from jaxgan.data.images.image_source import BatchRequest
from jaxgan.data.pipeline import Window
from jaxgan.data.records import layouts
from jaxgan.data.records.containers import RecordFile
from jaxgan.data.records.indexing import Index
from jaxgan.data.records.layouts import Layout
from jaxgan.data.records.shards import Shards
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.settings import images as settings

_PIECE_BYTES = 24 * 2**20  # How much is read at a time where the order leaves that open.
_MOST_PIECE_RECORDS = 1024
_PREFETCHED_BYTES = 384 * 2**20  # From a bucket: sixteen spans at once.
_MOST_PREFETCHED_WINDOWS = 8
_UNREADABLE = (tf.errors.DataLossError, tf.errors.NotFoundError, tf.errors.InvalidArgumentError)


class RecordReader:
    def __init__(self, shards: Shards, layout: Layout, data: ConfigDict, fits_memory: bool) -> None:
        """If the records fit the memory, shuffled reading fetches them once and keeps them."""
        self.shards, self.layout, self._range = shards, layout, settings.pixel_range(data)
        self.pictures = np.concatenate([index.pictures for index in shards.indexes])
        self._fits_memory = fits_memory
        self.record_bytes = shards.bytes / shards.count

    def id(self, position: int) -> str:
        _, index, number = self._locate(position)
        if self.layout.id:
            return index.ids[number].decode(errors="backslashreplace")
        return str(position)

    def describe(self, position: int) -> str:
        file, _, number = self._locate(position)
        known_as = f" ({self.id(position)})" if self.layout.id else ""
        return f"Record {number}{known_as} of {file.path}"

    def read(self, positions: np.ndarray) -> Iterator[StoredImage]:
        return map(self._image, positions.tolist(), self._records(positions))

    def batches(self, request: BatchRequest) -> Iterator[np.ndarray]:
        positions, windows, preprocess, rows, window_size = request
        chosen = decoders.choose(self.pictures, preprocess)
        decode = decoders.for_records(preprocess, self._image, self.layout.image)
        kept = self._all_records if window_size and self._fits_memory else None

        def read(window: Window) -> tuple[tf.Tensor, Window]:
            if kept is not None:
                return kept, window | {"place": window["position"]}
            records, window = self._fetch(window)
            # A changed record goes to Pillow's decoder, where `_image` refuses it by name.
            unchanged = tf.gather(pipeline.hashes(records), window["place"]) == window["hash"]
            decoder = tf.where(unchanged, window["decoder"], decoders.Decoder.PILLOW)
            return records, window | {"decoder": decoder}

        planned, ahead = self._plan(positions, windows, window_size if kept is None else 0)
        planned = (window | {"decoder": chosen[window["position"]]} for window in planned)
        return pipeline.batches(planned, read, decode, rows=rows, ahead=ahead)

    def _plan(
        self, positions: np.ndarray, windows: Iterable[np.ndarray], window_size: int
    ) -> tuple[Iterator[Window], int]:
        """What to read, and how many windows of it at once."""
        piece = int(np.clip(_PIECE_BYTES // self.record_bytes, 1, _MOST_PIECE_RECORDS))
        # Cutting a window up saves memory, but would multiply the requests to a bucket.
        if not self.shards.remote or window_size < piece:
            windows, window_size = order.regroup(windows, piece), piece
        affordable = _PREFETCHED_BYTES // (window_size * self.record_bytes)
        ahead = int(np.clip(affordable, 1, _MOST_PREFETCHED_WINDOWS if self.shards.remote else 2))
        return (self.shards.window(each, positions[each]) for each in windows), ahead

    def _fetch(self, window: Window) -> tuple[tf.Tensor, Window]:
        if self.shards.files[0].container == "ArrayRecord":
            records = tf.numpy_function(self._array_records, [window["position"]], tf.string)
            records.set_shape([None])
            return records, window | {"place": tf.range(tf.size(records, tf.int64))}
        return pipeline.read_spans(window["path"], window["span"], self.shards.remote), window

    def _array_records(self, positions: np.ndarray) -> np.ndarray:
        records = np.empty(len(positions), object)
        shards, numbers = self.shards.locate(positions)
        for shard in np.unique(shards):
            file = self.shards.files[shard]
            records[shards == shard] = file.array_records(numbers[shards == shard].tolist())
        return records

    @functools.cached_property
    def _all_records(self) -> tf.Tensor:
        return tf.constant(list(self._records(np.arange(self.shards.count))))

    def _records(self, positions: np.ndarray) -> Iterator[bytes]:
        """Whole records, each checked against the index."""
        if not len(positions):
            return
        planned, ahead = self._plan(np.arange(self.shards.count), [positions], 0)
        found = pipeline.batches(planned, self._fetch, pipeline.undecoded, rows=1, ahead=ahead)
        exists = functools.cache(storage.exists)
        for done, position in enumerate(positions.tolist()):
            try:
                (record,) = next(found)
            except tf.errors.FailedPreconditionError as error:
                # A bucket's error page raises this if it is longer than the bytes asked for.
                for each in positions[done : done + _MOST_PIECE_RECORDS].tolist():
                    if not exists(self._locate(each)[0].seekable):
                        raise self._changed(each) from error
                raise
            except _UNREADABLE as error:
                raise self._changed(self._first_unreadable(positions[done:])) from error
            yield self._verified(position, record)

    def _first_unreadable(self, positions: np.ndarray) -> int:
        """TensorFlow's errors name no record, so this reads them singly until one fails."""
        suspects = positions[:_MOST_PIECE_RECORDS, None]
        singles = [self.shards.window(each, each) for each in suspects]
        spans = tuple(np.concatenate([each[key] for each in singles]) for key in ("path", "span"))
        records = iter(tf.data.Dataset.from_tensor_slices(spans).flat_map(pipeline.read_span))
        for single in singles:
            try:
                if pipeline.hashes(next(records)) == single["hash"][0]:
                    continue
            except (*_UNREADABLE, tf.errors.FailedPreconditionError, StopIteration):
                pass
            return int(single["position"][0])
        return int(positions[0])  # The damage is in a left-out record that lies close by.

    def _locate(self, position: int) -> tuple[RecordFile, Index, int]:
        shard, number = self.shards.locate(np.array(position))
        return self.shards.files[int(shard)], self.shards.indexes[int(shard)], int(number)

    def _changed(self, position: int) -> UserError:
        return UserError(
            f"{self.describe(position)} has changed or gone since the file was opened. "
            "Let any writing finish, or copy the file again, and then run the same command."
        )

    def _verified(self, position: int, record: bytes) -> bytes:
        _, index, number = self._locate(position)
        if zlib.crc32(record) != index.checksums[number]:
            raise self._changed(position)
        return record

    def _image(self, position: int, record: bytes) -> StoredImage:
        features = layouts.parse(self._verified(position, record), "The file")
        image = layouts.image(features, self.layout, "A record")
        return image if isinstance(image, bytes) else deep_pixels.to_bytes(image, self._range)

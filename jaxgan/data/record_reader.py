"""Random access to the images in indexed record files."""

import bisect
import itertools
import math
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxgan.data import arrays, record_files, record_layout
from jaxgan.data.decoding import Stored
from jaxgan.data.record_files import RecordFile
from jaxgan.data.record_index import Index
from jaxgan.data.record_layout import Layout
from jaxgan.errors import UserError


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
        self._firsts = np.cumsum([0, *(len(index) for _, index in shards)]).tolist()

    def read(self, positions: np.ndarray) -> list[Stored]:
        wanted, places = np.unique(positions, return_inverse=True)
        starts_run = (np.diff(wanted, prepend=-2) > 1) | np.isin(wanted, self._firsts)
        starts = np.flatnonzero(starts_run)
        counts = np.diff(starts, append=len(wanted))
        runs = list(zip(wanted[starts].tolist(), counts.tolist(), strict=True))
        records = itertools.chain(self._records(runs), itertools.repeat(b""))
        images = list(map(self._image, wanted.tolist(), records))
        return [images[place] for place in places.tolist()]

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
        shard = bisect.bisect(self._firsts, position) - 1
        return *self._shards[shard], position - self._firsts[shard]

    def _records(self, runs: list[tuple[int, int]]) -> Iterator[bytes]:
        located = [(*self._locate(first), count) for first, count in runs]
        if located[0][0].container == "ArrayRecord":
            return itertools.chain.from_iterable(
                file.array_records(first, count) for file, _, first, count in located
            )
        return record_files.read_runs(
            [
                (file.seekable, index.offsets[first : first + count + 1].tolist())
                for file, index, first, count in located
            ]
        )

    def _image(self, position: int, record: bytes) -> Stored:
        file, index, number = self._locate(position)
        if zlib.crc32(record) != index.checksums[number]:
            raise UserError(
                f"{self.describe(position)} has changed since the file was opened. "
                "Let any writing finish, then start again."
            )
        key, shape = self._layout.image, self._layout.shape
        values = record_layout.values(record_layout.parse(record, file.path), key)
        encoded = len(values) == 1 and isinstance(values[0], bytes)
        if not shape:
            return values[0] if encoded else b""  # Which is then reported as an empty image.
        pixels = np.frombuffer(values[0], np.uint8) if encoded else np.array(values)
        if pixels.size != math.prod(shape):
            raise UserError(
                f"{self.describe(position)} has {pixels.size:,} values in {key!r}, which do not "
                "make up config.data.image_shape. Write all the images at one size."
            )
        return arrays.to_bytes(pixels.reshape(shape), self._data, self.describe(position))

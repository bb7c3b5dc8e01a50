"""A data set's record files, and the spans of their bytes that hold a window's examples."""

import os
from collections.abc import Sequence

import numpy as np

from jaxgan.data.pipeline import Window
from jaxgan.data.records.containers import RecordFile
from jaxgan.data.records.indexing import Index
from jaxgan.io.files import is_remote

_LONGEST_GAP_BYTES = 2**20  # Reading over left-out records is quicker than another request.


class Shards:
    """Indexed record files. A record's position counts through all of them."""

    def __init__(self, files: Sequence[RecordFile], indexes: Sequence[Index]) -> None:
        self.files, self.indexes = files, indexes
        self.counts = {file.path: len(index) for file, index in zip(files, indexes, strict=True)}
        self.count = sum(map(len, indexes))
        self.bytes = sum(int(index.offsets[-1]) for index in indexes)
        self.remote = any(is_remote(file.seekable) for file in files)
        self._paths = np.array([os.fsencode(file.seekable) for file in files], object)
        self._firsts = np.cumsum([0, *map(len, indexes)])
        self._starts = np.concatenate([index.offsets[:-1] for index in indexes])
        self._ends = np.concatenate([index.offsets[1:] for index in indexes])
        self._hashes = np.concatenate([index.hashes for index in indexes])

    def locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The number of each record's file, and its number within that file."""
        shards = np.searchsorted(self._firsts, positions, "right") - 1
        return shards, positions - self._firsts[shards]

    def window(self, indices: np.ndarray, positions: np.ndarray) -> Window:
        """Consecutive examples share a span, with any left-out records that lie between them."""
        wanted, first_use, inverse = np.unique(positions, return_index=True, return_inverse=True)
        shards, _ = self.locate(wanted)
        gaps = self._starts[wanted[1:]] - self._ends[wanted[:-1]]
        bridged = (np.diff(indices[first_use]) == 1) & (gaps <= _LONGEST_GAP_BYTES)
        joined = (np.diff(shards) == 0) & ((gaps == 0) | bridged)
        opens, closes = np.append(True, ~joined), np.append(~joined, True)
        first, last = wanted[opens], wanted[closes]
        counts, offsets = last - first + 1, self._starts[first]
        shifts = counts.cumsum() - counts - first
        return {
            "path": self._paths[shards[opens]],
            "span": np.stack([offsets, self._ends[last] - offsets, counts], axis=1),
            "place": (wanted + shifts[opens.cumsum() - 1])[inverse],
            "position": positions,
            "hash": self._hashes[positions],
        }

"""The order of training examples: a function of the seed, the batch size and the data.

Epochs are laid end to end and cut into batches, so row `r` of batch `b` is place
`b * batch_size + r` of that sequence, whoever reads it and whenever. An epoch is given as a list
of windows. A window is a stretch of the sequence whose records are fetched together.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

# These set how many spans feed a batch.
_LEAST_STREAMS = 16
_MOST_ROWS_PER_STREAM = 32


@dataclasses.dataclass(frozen=True)
class Shuffle:
    """How an epoch is permuted. The default is a uniform shuffle.

    A bucket is slow to serve single records, so neighbours can be kept together. `run_length`
    gives each row of the batch a short run of them. `span_length`, which takes precedence, gives
    a group of rows a span that is long enough to be worth a request.
    """

    run_length: int = 1
    span_length: int = 0

    def batches_per_window(self, count: int, batch_size: int) -> int:
        wanted = self.span_length // rows_per_stream(batch_size) or 1
        return max(1, min(wanted if self.span_length else self.run_length, count // batch_size))

    def epoch(self, count: int, *, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
        """A permutation of `range(count)`, cut into windows."""
        # Unlike Generator, RandomState promises the same numbers in every NumPy release.
        random = np.random.RandomState([seed, epoch])
        indices = np.roll(np.arange(count), random.randint(count))
        batches = self.batches_per_window(count, batch_size)
        if not self.span_length:
            windows = _windows(indices, batches, batches * batch_size, random)
            for window in windows if batches > 1 else ():
                _interleave_runs(window, batch_size, random)
            return windows
        # Windows start on a batch, so that a span's rows are all on one host.
        end_of_last_batch, indices = np.split(indices, [-epoch * count % batch_size])
        span = batches * rows_per_stream(batch_size)
        windows = _windows(indices, span, batches * batch_size, random)
        for window in windows:
            _interleave_spans(window, batch_size, random)
        return [end_of_last_batch, *windows]


def rows_per_stream(batch_size: int) -> int:
    """How many consecutive rows of a batch come from one span."""
    return min(-(-batch_size // _LEAST_STREAMS), _MOST_ROWS_PER_STREAM)


def _windows(
    indices: np.ndarray, length: int, size: int, random: np.random.RandomState
) -> list[np.ndarray]:
    """Permutes pieces of `length` neighbours, and cuts the result into windows of `size`."""
    whole = len(indices) - len(indices) % length
    pieces = indices[:whole].reshape(-1, length)
    indices[:whole] = pieces[random.permutation(len(pieces))].ravel()
    return np.split(indices, range(size, len(indices), size))


def _interleave_runs(window: np.ndarray, batch_size: int, random: np.random.RandomState) -> None:
    """Each row takes its own run, in a random order."""
    whole = len(window) - len(window) % batch_size
    by_row = window[:whole].reshape(batch_size, whole // batch_size)
    turns = random.random_sample(by_row.shape).argsort(axis=1, kind="stable")
    window[:whole] = np.take_along_axis(by_row, turns, axis=1).T.ravel()


def _interleave_spans(window: np.ndarray, batch_size: int, random: np.random.RandomState) -> None:
    """Each group of rows goes once round its own span, from a random start.

    What is left of a span is then always one or two stretches, so a resume fetches no used record.
    """
    if not (batches := len(window) // batch_size):
        return
    rows = rows_per_stream(batch_size)
    stream, row = np.divmod(np.arange(batch_size), rows)
    width = np.minimum(rows, batch_size - stream * rows)
    starts = random.randint(batches, size=stream[-1] + 1)
    turn = (np.arange(batches)[:, None] + starts[stream]) % batches
    places = stream * rows * batches + turn * width + row
    window[: places.size] = window[places.ravel()]


def training_windows(
    count: int, *, batch_size: int, shuffle: Shuffle, seed: int, start: int, host: int, hosts: int
) -> Iterator[np.ndarray]:
    """The examples in this host's rows, from batch `start` on, through endless epochs."""
    rows = rows_per_host(batch_size, hosts)
    first_place = start * batch_size
    for epoch in itertools.count(first_place // count):
        place = epoch * count
        for window in shuffle.epoch(count, batch_size=batch_size, seed=seed, epoch=epoch):
            if place + len(window) > first_place:
                places = place + np.arange(len(window))
                mine = (places >= first_place) & (places % batch_size // rows == host)
                if mine.any():
                    yield window[mine]
            place += len(window)


def evaluation_rows(count: int, *, batch_size: int, host: int, hosts: int) -> list[np.ndarray]:
    """This host's examples in each batch of one pass. The last may be short, or empty."""
    rows = rows_per_host(batch_size, hosts)
    firsts = (batch + host * rows for batch in range(0, count, batch_size))
    return [np.arange(first, min(first + rows, count)) for first in firsts]


def rows_per_host(batch_size: int, hosts: int) -> int:
    if batch_size % hosts:
        raise ValueError(f"A batch of {batch_size} does not divide among {hosts} hosts.")
    return batch_size // hosts


def regroup(windows: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same indices in the same order, `size` at a time. The last group may be short."""
    waiting = np.empty(0, np.int64)
    for window in windows:
        waiting = np.concatenate([waiting, window])
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
    if len(waiting):
        yield waiting

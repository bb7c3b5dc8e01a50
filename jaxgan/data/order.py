"""The order of training examples: a function of the seed, the batch size and the data.

Epochs are laid end to end and cut into batches, so row `r` of batch `b` is place
`b * batch_size + r` of that stream, whoever reads it and whenever.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np


def epoch_windows(
    count: int, *, batch_size: int, run_length: int, seed: int, epoch: int
) -> list[np.ndarray]:
    """A permutation of `range(count)`, cut into windows that are each read in one go.

    A bucket is slow to serve single records, so what is shuffled is runs of `run_length`
    neighbours. A window deals one run to each row of the batch: a run is read by one host, and
    its examples go to different batches. A run length of 1 gives a uniform shuffle.
    """
    # Unlike Generator, RandomState promises the same numbers in every NumPy release.
    random = np.random.RandomState([seed, epoch])
    run_length = max(1, min(run_length, count // batch_size))
    indices = np.roll(np.arange(count), random.randint(count))
    whole = count - count % run_length
    runs = indices[:whole].reshape(-1, run_length)
    indices[:whole] = runs[random.permutation(len(runs))].ravel()
    windows = np.split(indices, range(batch_size * run_length, count, batch_size * run_length))
    for window in windows if run_length > 1 else ():
        dealt = len(window) - len(window) % batch_size
        by_row = window[:dealt].reshape(batch_size, dealt // batch_size)
        turns = random.random_sample(by_row.shape).argsort(axis=1, kind="stable")
        window[:dealt] = np.take_along_axis(by_row, turns, axis=1).T.ravel()
    return windows


def training_windows(
    count: int, *, batch_size: int, run_length: int, seed: int, start: int, host: int, hosts: int
) -> Iterator[np.ndarray]:
    """Without end: the examples in this host's rows, from batch `start` on."""
    rows = rows_per_host(batch_size, hosts)
    first_place = start * batch_size
    for epoch in itertools.count(first_place // count):
        place = epoch * count
        for window in epoch_windows(
            count, batch_size=batch_size, run_length=run_length, seed=seed, epoch=epoch
        ):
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
    """The same indices in the same order, `size` at a time."""
    waiting = np.empty(0, np.int64)
    for window in windows:
        waiting = np.concatenate([waiting, window])
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]

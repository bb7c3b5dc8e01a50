"""How a set of records is shuffled, given its size and whether its classes are mixed already."""

from typing import NamedTuple

import numpy as np

from jaxgan.data.order import Shuffle

# These five shape the training order.
SPAN_BYTES = 24 * 2**20
SMALL_BYTES = 2**28
_RUN_BYTES = 2**20
_LONGEST_RUN = 64
_MOST_EXCESS_AGREEMENT = 0.25

_MOST_SORTED_BYTES_KEPT = 2**31


class Choice(NamedTuple):
    shuffle: Shuffle
    fits_memory: bool  # Whether each host fetches the records once, and keeps them.
    warnings: tuple[str, ...] = ()


def choose(name: str, count: int, size: int, labels: np.ndarray | None, remote: bool) -> Choice:
    """For `count` records of `size` bytes in all. Where they are stored never changes the order."""
    small = size <= SMALL_BYTES
    if _is_sorted_by_class(labels):
        if not remote or size <= _MOST_SORTED_BYTES_KEPT:
            return Choice(Shuffle(), small or remote)
        advice = (
            f"{name} is sorted by class, so mixing it takes a request for every image. "
            "`jaxgan pack` makes a shuffled copy that is much quicker to train on."
        )
        return Choice(Shuffle(), False, (advice,))
    run_length = int(np.clip(_RUN_BYTES * count // size, 1, _LONGEST_RUN))
    if small:
        return Choice(Shuffle(), True)
    return Choice(Shuffle(run_length, max(SPAN_BYTES * count // size, 1)), False)


def _is_sorted_by_class(labels: np.ndarray | None) -> bool:
    """Whether neighbours share their labels much more often than distant records do."""
    if labels is None or len(labels) < 2:
        return False
    rows = labels.reshape(len(labels), -1)
    _, counts = np.unique(labels, axis=0 if labels.ndim == 2 else None, return_counts=True)
    by_chance = ((counts / len(rows)) ** 2).sum()
    agreement = (rows[1:] == rows[:-1]).all(axis=1).mean()
    return agreement - by_chance > _MOST_EXCESS_AGREEMENT * (1 - by_chance)

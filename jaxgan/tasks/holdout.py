"""Choosing the images that are held out of training. Identical images stay on one side.

The choice ignores the run's seed, so that runs can be compared.
"""

import numpy as np

from jaxgan.errors import UserError


def held_out(labels: np.ndarray, contents: np.ndarray, share: float) -> np.ndarray:
    """A flag for each example: `share` of each class, but never the whole of one.

    `contents` has the same number for identical images.
    """
    firsts, groups = _distinct(contents)
    held = np.zeros(len(firsts), bool)
    for members in _shuffled_classes(labels[firsts]):
        held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    return held[groups]


def fold_numbers(labels: np.ndarray, contents: np.ndarray, folds: int) -> np.ndarray:
    """Each example's fold. Every class is dealt out evenly."""
    firsts, groups = _distinct(contents)
    if len(firsts) < folds:
        raise UserError(
            f"config.data.folds is {folds}, but there are only {len(firsts)} different images."
        )
    numbers = np.empty(len(firsts), int)
    numbers[np.concatenate(_shuffled_classes(labels[firsts]))] = np.arange(len(firsts)) % folds
    return numbers[groups]


def _distinct(contents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first example with each content, in order, and each example's place among those."""
    _, firsts, inverse = np.unique(contents, return_index=True, return_inverse=True)
    return np.unique(firsts[inverse], return_inverse=True)


def _shuffled_classes(labels: np.ndarray) -> list[np.ndarray]:
    """The indices of each class. Flags count as one class."""
    classes = labels if labels.ndim == 1 else np.zeros(len(labels), int)
    # RandomState's stream is the same in every release of NumPy, which a resume relies on.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    order = shuffled[np.argsort(classes[shuffled], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)

"""Carrying another run's networks over to new classes."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from flax import traverse_util

from jaxgan.tasks.base import Weights

_log = logging.getLogger(__name__)


def for_new_classes(
    players: dict[str, Weights],
    old_names: Sequence[str],
    new_names: Sequence[str],
    shapes_for: Callable[[int], dict[str, Weights]],
) -> dict[str, Weights]:
    """Both generators start from the old EMA, and the critic, if there is one, from itself.

    `shapes_for` gives the shapes of each player's variables for a number of classes.
    """
    inherited = {"generator": players["average"], "average": players["average"]}
    if "critic" in players:
        inherited["critic"] = {k: v for k, v in players["critic"].items() if k != "history"}
    if list(old_names) == list(new_names):
        return inherited

    def rows(table: np.ndarray) -> np.ndarray:
        """A class keeps its row if its name is known; a new one starts as the mean class."""
        known = dict(zip(old_names, table, strict=False))
        return np.stack([known.get(name, table.mean(axis=0)) for name in new_names or [""]])

    # The axes that belong to classes are those that grow when there is one class more.
    classes = max(len(new_names), 1)
    now, grown = (traverse_util.flatten_dict(shapes_for(n)) for n in (classes, classes + 1))
    adapted = {}
    for path, array in traverse_util.flatten_dict(inherited).items():
        if path not in now and path in grown:
            continue  # Only a network with classes has it.
        if path not in now or path not in grown or now[path].shape == grown[path].shape:
            adapted[path] = array
            continue
        axis, *others = np.flatnonzero(np.not_equal(now[path].shape, grown[path].shape))
        sizes = now[path].shape[axis], grown[path].shape[axis]
        if not others and sizes == (classes, classes + 1):
            adapted[path] = np.moveaxis(rows(np.moveaxis(array, axis, 0)), 0, axis)
        else:
            _log.info("%s starts afresh, since its shape depends on the classes.", ".".join(path))
    return traverse_util.unflatten_dict(adapted)

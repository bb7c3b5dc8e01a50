"""Carrying another run's networks over to new classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import traverse_util

from jaxgan.tasks.base import Weights


def inherit(
    players: dict[str, Weights], old_names: Sequence[str], new_names: Sequence[str]
) -> dict[str, Weights]:
    """Both generators start from the old average, and the critic, if there is one, from itself."""
    inherited = {"generator": players["average"], "average": players["average"]}
    if "critic" in players:
        inherited["critic"] = {k: v for k, v in players["critic"].items() if k != "history"}
        if len(new_names) < 2:
            inherited["critic"] = {
                collection: {k: v for k, v in layers.items() if k != "projection"}
                for collection, layers in inherited["critic"].items()
            }

    def rows(table: np.ndarray) -> np.ndarray:
        """A class keeps its row if its name is known; a new one starts as the mean class."""
        known = dict(zip(old_names, table, strict=False))
        return np.stack([known.get(name, table.mean(axis=0)) for name in new_names or [""]])

    def adapt(path: tuple[Any, ...], array: np.ndarray) -> np.ndarray:
        if path[-2:] == ("projection", "kernel"):
            return rows(array.T).T
        in_block = path[2].startswith("block") and path[-1] in ("gamma", "beta")
        return rows(array) if in_block or path[-1] == "embedding" else array

    return {
        name: dict(each) for name, each in traverse_util.path_aware_map(adapt, inherited).items()
    }

"""Carrying another run's networks over: their sizes, and their weights to new classes."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.settings import loading
from jaxgan.settings.values import plain
from jaxgan.tasks.base import Facts, Weights

_log = logging.getLogger(__name__)

Path = tuple[str, ...]


def take_sizes(config: ConfigDict, earlier: ConfigDict, facts: Facts) -> None:
    """Gives `config` the earlier run's networks, and its image size unless it has one itself."""
    model, data = config.model, config.data
    theirs = earlier.model.blocks if earlier.task == config.task else earlier.task
    if theirs != model.blocks:
        raise UserError(
            f"config.warm_start is a {theirs!r} model, but this config trains a {model.blocks!r} "
            "one. Use the config that it was trained with."
        )
    model.update({key: earlier.model[key] for key in ("z_dim", "width", "critic_width")})
    loading.override(config, loading.OPTIONS, plain(earlier.model.options) | plain(model.options))
    data.channels = data.channels or facts["channels"]
    if not data.image_size:
        for key in ("image_size", "image_height", "image_width"):
            data[key] = data[key] or earlier.data[key]


def inherit(
    networks: Mapping[str, Any],
    players: dict[str, Weights],
    old_names: Sequence[str],
    new_names: Sequence[str],
    shapes_for: Callable[[int], dict[str, Weights]],
) -> dict[str, Weights]:
    """The first variables of `networks`, from the earlier run's `players`, for the new classes.

    Networks with a method `carry_over`, as StyleGAN2's have, each start from their own variables.
    Otherwise the generator starts from its moving average. `shapes_for` gives the shapes of each
    player's variables for a number of classes.
    """
    players = {name: each for name, each in players.items() if name in networks}
    if keep_raw_generator := all(hasattr(each, "carry_over") for each in networks.values()):
        players = {name: networks[name].carry_over(each) for name, each in players.items()}
    generator = players["generator" if keep_raw_generator and "generator" in players else "average"]
    inherited = {"generator": generator, "average": players["average"]}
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
    toggled = bool(old_names) != bool(new_names)
    before = traverse_util.flatten_dict(shapes_for(max(len(old_names), 1))) if toggled else now
    arrays = traverse_util.flatten_dict(inherited)
    adapted, dropped = {}, []
    afresh = [path for path in now if path[0] in inherited and path not in before]
    for path, array in arrays.items():
        if path not in now:
            if path in before:
                dropped.append(path)
            else:
                adapted[path] = array
            continue
        shape = now[path].shape
        axes = np.flatnonzero(np.not_equal(shape, grown.get(path, now[path]).shape))
        if len(axes) == 1 and (shape[axes[0]], grown[path].shape[axes[0]]) == (
            classes,
            classes + 1,
        ):
            adapted[path] = np.moveaxis(rows(np.moveaxis(array, axes[0], 0)), 0, axes[0])
        elif toggled and array.shape == shape:  # The network may have fitted it already.
            adapted[path] = array
        elif len(axes) or before.get(path, array).shape != shape:
            afresh.append(path)
        else:
            adapted[path] = array
    _report(dropped, arrays, "This model has no place for %s, which served the old classes.")
    _report(afresh, now, "These depend on the classes, and so start afresh: %s.")
    return traverse_util.unflatten_dict(adapted)


def _report(paths: list[Path], everything: Iterable[Path], message: str) -> None:
    def of_parameters(paths: Iterable[Path]) -> list[Path]:
        return [(p[0], *p[2:]) for p in paths if p[0] != "average" and p[1] == "params"]

    if chosen := of_parameters(paths):
        _log.info(message, layer_names(chosen, of_parameters(everything)))


def layer_names(paths: Iterable[Path], everything: Iterable[Path]) -> str:
    """Lists `paths` briefly: a module that has no other array in `everything` stands for them."""
    paths = list(paths)
    shared = {path[:end] for path in set(everything) - set(paths) for end in range(1, len(path))}
    names = (
        next(path[:end] for end in range(1, len(path) + 1) if path[:end] not in shared)
        for path in paths
    )
    return ", ".join(dict.fromkeys(map(".".join, names)))

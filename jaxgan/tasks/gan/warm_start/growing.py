"""Carrying another run's networks over to a new image size."""

import difflib
import logging
import math

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxgan.errors import UserError
from jaxgan.models.gan import spectral
from jaxgan.models.gan.sagan import Critic, Generator
from jaxgan.tasks.base import Weights
from jaxgan.tasks.gan.warm_start.inheriting import Path, layer_names

_log = logging.getLogger(__name__)

_ONE_AT_FIRST = ("gamma", "variance")


def grown_generator(stored: Weights, wanted: Weights, old: nn.Module, new: nn.Module) -> Weights:
    """The arrays of `old` that `new` can start from. `wanted` has the shapes of its variables."""
    widened = stored
    if isinstance(old, Generator) and isinstance(new, Generator):
        widened = _widened(stored, wanted, old, new)
    kept = _fitting(widened, wanted)
    if "params" not in kept:
        raise UserError(
            "No layer of the generator in config.warm_start fits this one. Give config.model the "
            "values that it had there."
        )
    _report("generator", stored, kept, wanted)
    return kept


def grown_critic(stored: Weights, wanted: Weights, critic: nn.Module) -> Weights:
    if isinstance(critic, Critic):
        stored = _with_blocks_matched(stored, wanted)
    kept = _fitting(stored, wanted)
    _report("critic", stored, kept, wanted)
    return kept


def _fitting(stored: Weights, wanted: Weights) -> Weights:
    """The arrays with the right name and shape. A layer's parameters stay or go together."""
    arrays, shapes = flatten_dict(stored), flatten_dict(wanted)
    misfits = {
        path for path in arrays if path not in shapes or shapes[path].shape != arrays[path].shape
    }
    lost_layers = {path[1:-1] for path in misfits if path[0] == "params"} - {()}
    return unflatten_dict(
        {p: array for p, array in arrays.items() if p not in misfits and p[1:-1] not in lost_layers}
    )


def _widened(stored: Weights, wanted: Weights, old: Generator, new: Generator) -> Weights:
    """A block stays at its place in the pyramid, where a deeper generator has more channels."""
    arrays, shapes = flatten_dict(stored), flatten_dict(wanted)
    rng = np.random.default_rng(0)
    widened = {}
    for path, array in arrays.items():
        if path not in shapes or shapes[path].ndim != array.ndim:
            continue
        shape = shapes[path].shape
        if path[1] == "attention":  # It would mean nothing to another map.
            if (old.attention_size, old.pyramid[:2]) == (new.attention_size, new.pyramid[:2]):
                widened[path] = array
        elif path[:2] == ("params", "dense"):
            first_map = _stretched(array, old.pyramid[:2], new.pyramid[:2])
            depth = shape[-1] // math.prod(new.pyramid[:2])
            wide = _padded(first_map, (*shape[:-1], *new.pyramid[:2], depth), path[-1], rng)
            widened[path] = wide.reshape(*wide.shape[:-3], -1)
        else:
            is_padded = path[0] != spectral.COLLECTION
            widened[path] = _padded(array, shape, path[-1], rng) if is_padded else array
    return _with_whole_attention(unflatten_dict(widened), wanted)


def _stretched(array: np.ndarray, old: tuple[int, ...], new: tuple[int, ...]) -> np.ndarray:
    """The first dense layer's outputs as a map, with each new cell taken from the nearest old."""
    rows, columns = ((2 * np.arange(n) + 1) * o // (2 * n) for o, n in zip(old, new, strict=True))
    return array.reshape(*array.shape[:-1], *old, -1)[..., rows[:, None], columns, :]


def _padded(
    array: np.ndarray, shape: tuple[int, ...], name: str, rng: np.random.Generator
) -> np.ndarray:
    """With new channels, which the old ones ignore at first. A larger array stays as it is."""
    if array.shape == shape or np.any(np.greater(array.shape, shape)):
        return array
    padded = np.full(shape, name in _ONE_AT_FIRST, array.dtype)
    if name == "kernel":
        new_outputs = padded[..., array.shape[-1] :]
        new_outputs[...] = rng.normal(0, array.std(), new_outputs.shape)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _with_blocks_matched(stored: Weights, wanted: Weights) -> Weights:
    """A deeper critic has more blocks, perhaps in the middle, so their shapes must pair them."""

    def blocks(variables: Weights) -> list[str]:
        count = sum(name.startswith("block") for name in variables["params"])
        return [_layout(variables, f"block{number + 1}") for number in range(count)]

    matches = difflib.SequenceMatcher(None, blocks(stored), blocks(wanted)).get_matching_blocks()
    names = {
        f"block{old + step}": f"block{new + step}"
        for old, new, length in matches
        for step in range(1, length + 1)
    }
    names |= {name: name for name in stored["params"] if not name.startswith("block")}
    renamed = {
        collection: {names[name]: layer for name, layer in layers.items() if name in names}
        for collection, layers in stored.items()
    }
    return _with_whole_attention(renamed, wanted)


def _with_whole_attention(stored: Weights, wanted: Weights) -> Weights:
    """A trained gate must not let untrained attention through."""
    if _layout(stored, "attention") == _layout(wanted, "attention"):
        return stored
    return unflatten_dict({p: a for p, a in flatten_dict(stored).items() if p[1] != "attention"})


def _layout(variables: Weights, module: str) -> str:
    return str(jax.tree.map(lambda array: array.shape, variables["params"].get(module)))


def _report(player: str, stored: Weights, kept: Weights, wanted: Weights) -> None:
    before, after, shapes = (
        flatten_dict(each.get("params", {})) for each in (stored, kept, wanted)
    )
    groups: dict[str, list[Path]] = {"Kept": [], "Kept and enlarged": [], "Afresh": []}
    for path, array in shapes.items():
        kind = "Kept" if path in after else "Afresh"
        is_enlarged = path in after and before[path].shape != array.shape
        groups["Kept and enlarged" if is_enlarged else kind].append(path)
    trained = sum(min(before[path].size, array.size) for path, array in after.items())
    total = sum(array.size for array in shapes.values())
    lists = (f"{kind}: {layer_names(paths, shapes)}." for kind, paths in groups.items() if paths)
    _log.info(
        f"The {player} takes {trained:,} of its {total:,} parameters from the earlier run. "
        + " ".join(lists)
    )

"""Trees of arrays as flat tables, in the form that checkpoints and exports store."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxgan.devices import Tree

Table = dict[str, Any]


def by_name(tree: Tree) -> Table:
    """Each array under its dotted path, such as generator.params.dense.kernel."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def fill(shapes: Tree, arrays: Mapping[str, Any]) -> Tree:
    """The inverse of `by_name`, for a tree of the given structure."""
    return jax.tree.unflatten(jax.tree.structure(shapes), [arrays[n] for n in by_name(shapes)])


def misfit(wanted: Mapping[str, Any], found: Mapping[str, Any]) -> str:
    """Names the first wanted array that is missing or has another shape, if there is one."""
    for name, array in wanted.items():
        if name not in found:
            return f"{name} is missing"
        if found[name].shape != array.shape:
            return f"{name} has shape {found[name].shape}, not {array.shape}"
    return ""


def audit(array: jax.Array | np.ndarray) -> tuple[bool, int]:
    """Whether this host's share of an array is finite, and its `checksum`. No two hosts overlap."""
    if isinstance(array, jax.Array):
        parts = [np.asarray(each.data) for each in array.addressable_shards if not each.replica_id]
    else:
        parts = [array] if jax.process_index() == 0 else []
    return all(np.isfinite(part).all() for part in parts), sum(map(checksum, parts))


def checksum(array: np.ndarray) -> int:
    """The wrapping sum of 32-bit patterns, which is the same on any layout of devices."""
    return int(np.ravel(array).view(np.uint32).sum(dtype=np.uint32))

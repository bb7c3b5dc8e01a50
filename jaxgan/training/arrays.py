"""Trees of arrays as flat tables, in the form that checkpoints and exports store."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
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


@jax.jit
def audit(arrays: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
    """For each 32-bit array, whether it is finite, and its `checksum`."""
    finite = [jnp.isfinite(array).all() for array in arrays]
    sums = [array.view(jnp.uint32).sum(dtype=jnp.uint32) for array in arrays]
    return jnp.stack(finite), jnp.stack(sums)


def checksum(array: np.ndarray) -> int:
    """The wrapping sum of the bit patterns, which is the same on any layout of devices."""
    return int(np.ravel(array).view(np.uint32).sum(dtype=np.uint32))
